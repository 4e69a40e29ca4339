"""Adds the versions and the card to a file of JSON lines. The versions go first, in case torch or the driver fails."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distributions

from packtrain import process
from tests.benchmarks.gpu import results

PACKAGES = ("torch", "transformers", "peft", "accelerate", "triton", "bitsandbytes")


def output_of(*command):
    if not shutil.which(command[0]):
        return None
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout.strip().partition("\n")[0] if done.returncode == 0 else None


def main(file):
    installed = {package.name: package.version for package in reversed(list(distributions()))}
    versions = {
        "packtrain": output_of("git", "describe", "--always", "--dirty"),
        "python": platform.python_version(),
        **{name: installed.get(name) for name in PACKAGES},
        "compiler": output_of(os.environ.get("CC", "gcc"), "--version"),
    }
    skipped = os.environ.get("PACKTRAIN_SKIP_PATHS") or None
    results.append(file, {"versions": versions, "cores": process.cores(), "skipped_paths": skipped})
    import torch

    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        found = {
            "name": card.name,
            "gib": round(card.total_memory / 2**30, 1),
            "capability": f"{card.major}.{card.minor}",
            "count": torch.cuda.device_count(),
            "cuda": torch.version.cuda,
            "driver": output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"),
        }
        results.append(file, {"card": found})


if __name__ == "__main__":
    main(sys.argv[1])
