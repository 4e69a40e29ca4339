"""Each stage on a GPU, beside plain transformers with peft. `make bench-gpu` runs this.

It needs no network, no data, and only torch, transformers, peft and accelerate:

    PYTHONPATH=components python -m tests.benchmarks.gpu --size 1b
"""

import argparse
import gc
import os
import subprocess
import sys

from tests.benchmarks.gpu.comparison import ON_GPU, compare_size, rehearse
from tests.benchmarks.gpu.results import READY
from tests.benchmarks.gpu.work import SHAPES, STAGES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", action="append", choices=list(SHAPES), help="default: 1b, 7b and 8b")
    parser.add_argument("--stage", action="append", choices=STAGES, help="default: all, with `full` only up to 1b")
    parser.add_argument("--steps", type=int, default=3, help="the most timed ones, for each stage and side")
    parser.add_argument("--seconds", type=float, default=20, help="no more steps start once they have taken this")
    parser.add_argument("--results", default=os.devnull, help="a file to which each result is added, as a JSON line")
    parser.add_argument("--wait", action="store_true", help="compile, and then wait for a line of input")
    arguments = parser.parse_args()
    sizes = arguments.size or ["1b", "7b", "8b"]
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if not ON_GPU and set(sizes) != {"tiny"}:
        sys.exit("There is no GPU: `--size tiny` tries the benchmark on a CPU.")
    if len(sizes) > 1:
        sys.exit(max([run_apart(size, arguments) for size in sizes]))
    gc.freeze()  # as in a step: no collection walks the libraries, and one comes before each timing
    (size,) = sizes
    stages = arguments.stage or [stage for stage in STAGES if stage != "full" or size in ("tiny", "1b")]
    if arguments.wait:
        rehearse(size, stages)
        input(f"{READY}\n")
    sys.exit(not compare_size(size, stages, arguments.steps, arguments.seconds, arguments.results))


def run_apart(size, arguments):
    """In a process of its own, as a step is: given a second model, torch.compile makes its kernels for any width."""
    options = [f"--{name}={getattr(arguments, name)}" for name in ("steps", "seconds", "results")]
    stages = [f"--stage={stage}" for stage in arguments.stage or ()]
    return subprocess.call([sys.executable, "-m", __package__, f"--size={size}", *options, *stages]) != 0


if __name__ == "__main__":
    main()
