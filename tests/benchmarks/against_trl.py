"""Run packtrain and TRL on the same work in turn, and print their ratios. `make bench` runs this.

Needs PACKTRAIN_TEST_ASSETS, for `peers/trl_baseline.py` and `peers/workload.jsonl`.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

STAGES = ("sft", "reward", "ppo")
ALLOCATOR = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"  # for both sides


def measure(python, script, stage, workload):
    command = [python, script, stage, "--data", workload]
    done = subprocess.run(command, env=os.environ | {"GLIBC_TUNABLES": ALLOCATOR}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(stage, trl_python, peers, rounds):
    ours, theirs = [], []
    workload = peers / "workload.jsonl"
    for _ in range(rounds):
        theirs.append(measure(trl_python, peers / "trl_baseline.py", stage, workload))
        ours.append(measure(sys.executable, Path(__file__).with_name("one_stage.py"), stage, workload))
    if ours[0]["dtype"] != theirs[0]["dtype"] or ours[0]["timed"]["examples"] != theirs[0]["timed"]["examples"]:
        sys.exit(f"The two sides did not do the same work:\n{ours[0]}\n{theirs[0]}")
    ratios = [us["throughput"] / them["throughput"] for us, them in zip(ours, theirs, strict=True)]
    rate, peer_rate = (median(run["throughput"] for run in side) for side in (ours, theirs))
    memory, peer_memory = (max(run["peak_rss_gib"] for run in side) for side in (ours, theirs))
    print(
        f"{stage:<7}{rate:.3g} against {peer_rate:.3g} {theirs[0]['unit']}: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f});  "
        f"peak memory {memory:.2f} against {peer_memory:.2f} GiB: {memory / peer_memory:.2f}x;  {ours[0]['dtype']}",
        flush=True,
    )
    if stage == "sft":
        print(f"       tokens timed: {ours[0]['timed']['tokens']} against {theirs[0]['timed']['tokens']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trl-python", required=True, help="the Python of an environment with trl==1.12.0")
    parser.add_argument("--stage", action="append", choices=STAGES, help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if "PACKTRAIN_TEST_ASSETS" not in os.environ:
        sys.exit("Set PACKTRAIN_TEST_ASSETS to the folder that holds peers/.")
    peers = Path(os.environ["PACKTRAIN_TEST_ASSETS"]) / "peers"
    for stage in arguments.stage or STAGES:
        compare(stage, arguments.trl_python, peers, arguments.rounds)


if __name__ == "__main__":
    main()
