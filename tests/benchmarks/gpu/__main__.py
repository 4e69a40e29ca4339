"""Each stage on a GPU, beside plain transformers with peft. `make bench-gpu` runs this.

It needs no network, no data, and only torch, transformers, peft and accelerate:

    PYTHONPATH=components python -m tests.benchmarks.gpu --size 1b
"""

import argparse
import subprocess
import sys

from tests.benchmarks.gpu.comparison import ON_GPU, STAGES, compare_size
from tests.benchmarks.gpu.work import SHAPES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", action="append", choices=list(SHAPES), help="default: 1b and 7b")
    parser.add_argument("--stage", action="append", choices=STAGES, help="default: all")
    parser.add_argument("--steps", type=int, default=2, help="timed ones, for each stage and side")
    arguments = parser.parse_args()
    sizes, stages = arguments.size or ["1b", "7b"], arguments.stage or STAGES
    if not ON_GPU and set(sizes) != {"tiny"}:
        sys.exit("There is no GPU: `--size tiny` tries the benchmark on a CPU.")
    if len(sizes) == 1:
        compare_size(sizes[0], stages, arguments.steps)
        return
    # Each in its own process, as a step is: given a second model, torch.compile makes its kernels for any width.
    options = [f"--steps={arguments.steps}", *(f"--stage={stage}" for stage in stages)]
    for size in sizes:
        subprocess.run([sys.executable, "-m", __package__, f"--size={size}", *options], check=True)


if __name__ == "__main__":
    main()
