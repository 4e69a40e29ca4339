"""What checkpoints add to training time, on the benchmark's work. `make bench-checkpoints` runs this.

Two runs differ by far more than a checkpoint costs, so one run takes a checkpoint after every step and times them.
Each is charged in full, as if training stood still during the upload too.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import mean
from unittest import mock

from packtrain.config.recipe import Recipe
from packtrain.process import tune_memory
from packtrain.store.artifacts import Artifacts
from packtrain.store.checkpoints import Checkpoints
from packtrain.store.location import Location
from packtrain.training.checkpointing import MAX_UNSAVED_SECONDS
from packtrain.training.hooks import Hooks
from packtrain.training.state import TrainState
from tests.benchmarks.one_stage import train
from tests.benchmarks.workloads import JOBS


def timing(owner, method, seconds):
    untimed = getattr(owner, method)

    def timed(*arguments):
        started = time.perf_counter()
        result = untimed(*arguments)
        seconds[method].append(time.perf_counter() - started)
        return result

    return mock.patch.object(owner, method, timed)


def measure(stage, workload, store):
    checkpoints, seconds = Checkpoints(Artifacts(store), stage, uuid.uuid4().hex, {}), defaultdict(list)
    with timing(TrainState, "snapshot", seconds), timing(Checkpoints, "add", seconds):
        steps = train(JOBS[stage], workload, Hooks(checkpoints, checkpoint_every=1))
    checkpoints.clear()
    step, copy, upload = (
        mean(values) for values in ([step.seconds for step in steps[1:]], seconds["snapshot"], seconds["add"])
    )
    steps_apart = max(1, min(Recipe().checkpoint_every, MAX_UNSAVED_SECONDS // step))
    print(
        f"{stage:<7}a step {step:.1f} s;  a checkpoint {copy:.3f} s to copy and {upload:.2f} s to store;  "
        f"every {steps_apart:.0f} steps: {(copy + upload) / (steps_apart * step):.3%} of training time",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="default: a temporary folder")
    arguments = parser.parse_args()
    if "PACKTRAIN_TEST_ASSETS" not in os.environ:
        sys.exit("Set PACKTRAIN_TEST_ASSETS to the folder that holds peers/.")
    tune_memory()
    workload = Path(os.environ["PACKTRAIN_TEST_ASSETS"]) / "peers/workload.jsonl"
    with tempfile.TemporaryDirectory() as folder:
        for stage in ("sft", "reward", "ppo"):
            measure(stage, workload, Location.of(arguments.store or folder))


if __name__ == "__main__":
    main()
