"""Run packtrain and TRL on the same work in turn, and print their ratios. `make bench` runs this.

Needs PACKTRAIN_TEST_ASSETS, for `peers/` and the dumps.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median

import torch

from packtrain.distributed import hardware
from packtrain.models.ops.frozen_linear import FrozenLinear, OneDnnLinear
from packtrain.process import KERNEL_CACHES
from tests.benchmarks.workloads import JOBS, write_dumps

# Both sides get the settings of the allocator and of oneDNN that packtrain gives itself.
SHARED = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000", **KERNEL_CACHES}


def best_teraflops(dtype):
    """The best of many products, of several shapes and by both libraries."""
    rates = []
    for rows, inputs, outputs in ((512, 1536, 576), (1024, 576, 3072), (2048, 2048, 2048)):
        states, weight = torch.randn(rows, inputs, dtype=dtype), torch.randn(outputs, inputs, dtype=dtype)
        for matrix in (FrozenLinear(weight), OneDnnLinear(weight)):
            seconds = min(timeit.repeat(lambda m=matrix, x=states: m(x), number=1, repeat=15))
            rates.append(2 * rows * inputs * outputs / seconds / 1e12)
    return max(rates)


def measure(python, module, *arguments):
    command = [python, "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | SHARED, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{module} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(name, data, peers, arguments):
    ours, theirs, best = [], [], 0
    common = name, "--data", data, "--dtype", arguments.dtype
    tuning = ("--micro-batch", arguments.trl_micro_batch) if arguments.trl_micro_batch else ()
    for _ in range(arguments.rounds):
        theirs.append(measure(arguments.trl_python, "trl_stage", *common, "--peers", peers, *tuning))
        best = max(best, best_teraflops(getattr(torch, arguments.dtype)))
        ours.append(measure(sys.executable, "one_stage", *common))
    work = ("examples", "tokens") if JOBS[name].stage == "sft" else ("examples",)
    if any(ours[0]["timed"][key] != theirs[0]["timed"][key] for key in work):
        sys.exit(f"The two sides did not do the same work:\n{ours[0]}\n{theirs[0]}")
    print(f"{name:<13}{describe(ours, theirs, best)}", flush=True)


def describe(ours, theirs, best):
    ratios = [us["throughput"] / them["throughput"] for us, them in zip(ours, theirs, strict=True)]
    rate, peer_rate = (median(run["throughput"] for run in side) for side in (ours, theirs))
    memory, peer_memory = (max(run["peak_rss_gib"] for run in side) for side in (ours, theirs))
    return (
        f"{rate:.3g} against {peer_rate:.3g} {theirs[0]['unit']}: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f});  "
        f"peak memory {memory:.2f} against {peer_memory:.2f} GiB;  "
        f"{median(run['teraflops'] for run in ours) / best:.0%} of the floor at {1000 * best:.0f} GFLOP/s"
        + (f";  answers of {ours[0]['answer_tokens']:.0f} tokens" if ours[0]["answer_tokens"] else "")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trl-python", required=True, help="the Python of an environment with trl==1.12.0")
    parser.add_argument("--job", action="append", choices=list(JOBS), help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: by the hardware")
    parser.add_argument("--trl-micro-batch", type=int, help="default: the best that has been found")
    arguments = parser.parse_args()
    if "PACKTRAIN_TEST_ASSETS" not in os.environ:
        sys.exit("Set PACKTRAIN_TEST_ASSETS to the folder that holds peers/.")
    assets = Path(os.environ["PACKTRAIN_TEST_ASSETS"])
    arguments.dtype = arguments.dtype or ("bfloat16" if hardware.has_bfloat16() else "float32")
    print(f"{arguments.dtype}, {torch.get_num_threads()} threads, {arguments.rounds} rounds", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        files = {"pairs": assets / "peers/workload.jsonl", "dumps": write_dumps(assets, Path(folder, "dumps.jsonl"))}
        for name in arguments.job or JOBS:
            compare(name, files[JOBS[name].workload], assets / "peers", arguments)


if __name__ == "__main__":
    main()
