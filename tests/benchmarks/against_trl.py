"""Run packtrain and TRL on the same work in turn, and print their ratios. `make bench` runs this.

Each job runs beside the newest TRL that has it. Needs PACKTRAIN_TEST_ASSETS, for `peers/` and the dumps.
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
from tests.benchmarks.workloads import JOBS, LAST_TRL_WITH_PPO, MODEL, NEWEST_TRL, UNITS, work_of, write_dumps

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


def measure(module, *arguments, trl=None):
    command = [sys.executable, "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    path = os.pathsep.join(map(str, filter(None, [trl, os.environ.get("PYTHONPATH")])))
    done = subprocess.run(command, env=os.environ | SHARED | {"PYTHONPATH": path}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{module} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def one_round(name, data, arguments):
    job = JOBS[name]
    release = LAST_TRL_WITH_PPO if job.stage == "ppo" else arguments.trl
    if not (folder := arguments.trl_folder / release).is_dir():
        sys.exit(f"There is no {folder}: run `make .trl/{release}/trl`.")
    common = name, "--data", data, "--dtype", arguments.dtype, "--model", arguments.model
    common += ("--steps", arguments.steps or job.steps)
    tuning = ("--micro-batch", arguments.trl_micro_batch) if arguments.trl_micro_batch else ()
    theirs = measure("trl_stage", *common, *tuning, trl=folder)
    best = best_teraflops(getattr(torch, arguments.dtype))
    ours = measure("one_stage", *common)
    if work_of(job, ours) != work_of(job, theirs):
        sys.exit(f"The two sides did not do the same work:\n{ours}\n{theirs}")
    setting = {"job": name, "model": arguments.model, "dtype": arguments.dtype, "threads": torch.get_num_threads()}
    return setting | {"packtrain": ours, "trl": theirs, "best_teraflops": best}


def compare(name, data, arguments):
    rounds = []
    for _ in range(arguments.rounds):
        rounds.append(one_round(name, data, arguments))
        if arguments.json:
            with arguments.json.open("a") as lines:
                print(json.dumps(rounds[-1]), file=lines)
    print(f"{name:<13}{describe(JOBS[name], rounds)}", flush=True)


def describe(job, rounds):
    sides = ours, theirs = [[each[side] for each in rounds] for side in ("packtrain", "trl")]
    best = max(each["best_teraflops"] for each in rounds)
    ratios = [us["throughput"] / them["throughput"] for us, them in zip(ours, theirs, strict=True)]
    rate, peer_rate = (median(run["throughput"] for run in side) for side in sides)
    memory, peer_memory = (max(run["peak_rss_gib"] for run in side) for side in sides)
    length, peer_length = (side[0]["timed"]["generated"] / side[0]["timed"]["examples"] for side in sides)
    return (
        f"{rate:.3g} against {peer_rate:.3g} {UNITS[job.stage]}/s in TRL {theirs[0]['versions']['trl']}: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f});  "
        f"peak memory {memory:.2f} against {peer_memory:.2f} GiB;  "
        f"{median(run['teraflops'] for run in ours) / best:.0%} of the floor at {1000 * best:.0f} GFLOP/s"
        + (f";  answers of {length:.0f} against {peer_length:.0f} tokens" if job.samples else "")
    )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=list(JOBS), help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="of which the first is not timed; default: the job's")
    parser.add_argument("--model", default=MODEL, help="a name or a folder")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: by the hardware")
    parser.add_argument("--json", type=Path, help="a file to which each round's raw figures are added, as a line")
    parser.add_argument("--trl", default=NEWEST_TRL, help=f"the release for all but PPO, which has {LAST_TRL_WITH_PPO}")
    parser.add_argument("--trl-folder", type=Path, default=Path(".trl"), help="holds a folder for each release")
    parser.add_argument("--trl-micro-batch", type=int, help="default: by the job")
    arguments = parser.parse_args()
    if arguments.steps is not None and arguments.steps < 2:
        parser.error("--steps must be at least 2, since the first is not timed")
    arguments.dtype = arguments.dtype or ("bfloat16" if hardware.has_bfloat16() else "float32")
    return arguments


def main():
    arguments = parse_arguments()
    if "PACKTRAIN_TEST_ASSETS" not in os.environ:
        sys.exit("Set PACKTRAIN_TEST_ASSETS to the folder that holds peers/.")
    assets, names = Path(os.environ["PACKTRAIN_TEST_ASSETS"]), arguments.job or JOBS
    print(f"{arguments.dtype}, {torch.get_num_threads()} threads, {arguments.rounds} rounds", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        files = {"pairs": assets / "peers/workload.jsonl"}
        if any(JOBS[name].workload == "dumps" for name in names):
            files["dumps"] = write_dumps(assets, Path(folder, "dumps.jsonl"), arguments.model)
        for name in names:
            compare(name, files[JOBS[name].workload], arguments)


if __name__ == "__main__":
    main()
