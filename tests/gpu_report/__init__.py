"""`make gpu-report`: the CUDA tests, all ten steps and the benchmark, within a time limit and with no network."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [str(ROOT / "components"), str(ROOT / "pipelines"), str(ROOT)]
sys.path[:0] = SOURCES  # the report is of this checkout, whatever is installed
