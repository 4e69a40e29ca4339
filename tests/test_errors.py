import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from packtrain.errors import BadInput, loading

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def test_a_path_that_speaks_of_memory_is_still_bad_input():
    with pytest.raises(BadInput, match="memory-bot"), loading("The model"):
        Path("/models/memory-bot/out of memory.json").read_text()


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**60, dtype=torch.uint8), lambda: bytearray(2**60)])
def test_running_out_of_memory_is_not_the_models_fault(allocate):
    with pytest.raises((RuntimeError, MemoryError)), loading("The model"):
        allocate()


def heed_permissions():
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run {recipe} --store locked", "cannot be written (Permission denied): let this user write to the store"),
        ("init sft -o locked/sft.yaml", "Access to locked/sft.yaml is denied (Permission denied)"),
    ],
)
def test_a_folder_that_is_read_only_is_named(tiny_recipe, tmp_path, arguments, message):
    (tmp_path / "locked").mkdir(mode=0o555)
    command = [Path(sys.executable).with_name("packtrain"), *arguments.format(recipe=tiny_recipe).split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=heed_permissions)
    assert done.returncode == 2 and message in done.stderr and "Errno" not in done.stderr
