"""Run the CUDA tests, all ten steps and the benchmark, and write report.json and report.md. See docs/gpu.md.

This process imports no torch, so that a driver that hangs cannot hang it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from packtrain import process
from tests.gpu_report.parts import Benchmark, CudaTests, Machine, TenSteps
from tests.gpu_report.report import Report
from tests.gpu_report.schedule import Schedule

# What each size runs, and the second of nine minutes by which it must end. docs/gpu.md has the calculation.
LIMIT, CHECKS_END = 540, 230
BENCHMARKS = {
    "real": [
        ("1b", ["full", "sft", "long", "decoding", "group"], 305),
        ("8b", ["long", "sft", "reward", "dpo", "decoding", "ppo"], 530),
    ],
    "tiny": [("tiny", [], 530)],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=list(BENCHMARKS), default="real", help="`tiny` is for a quick try")
    parser.add_argument("--out", type=Path, default=Path("build/gpu-report"), help="the folder to write to")
    parser.add_argument("--minutes", type=float, default=LIMIT / 60, help="the time limit, which the parts share")
    arguments = parser.parse_args()
    if not arguments.minutes > 0:
        parser.error("--minutes must be more than 0")
    process.unwind_on_sigterm()
    scale = 60 * arguments.minutes / LIMIT
    with tempfile.TemporaryDirectory(prefix="gpu-report-") as name:
        scratch = Path(name)
        checks = [Machine(scratch), CudaTests(scratch), TenSteps(scratch, brief=arguments.size == "tiny")]
        timed = [(Benchmark(scratch, size, stages), scale * end) for size, stages, end in BENCHMARKS[arguments.size]]
        report = Report([*checks, *(part for part, _ in timed)], arguments.out)
        Schedule(report.save).run(checks, scale * CHECKS_END, timed)
        print(f"{report.table()}\nWritten to {arguments.out}")
        sys.exit(not report.passed)


if __name__ == "__main__":
    main()
