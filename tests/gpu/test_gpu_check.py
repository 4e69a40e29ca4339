"""Each case has a process of its own, since CUDA reads its variables once."""

import os
import subprocess
import sys

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def check(count, **variables):
    program = f"from packtrain.distributed.gpu_check import require_gpus; require_gpus({count})"
    return subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True)


def test_a_working_gpu_passes_in_silence():
    done = check(torch.cuda.device_count())
    assert (done.returncode, done.stderr) == (0, "")


def test_a_hidden_gpu_is_refused_with_the_cause():
    assert "cannot use it (No CUDA GPUs are available)" in check(1, CUDA_VISIBLE_DEVICES="").stderr


def test_too_few_gpus_are_refused():
    found = torch.cuda.device_count()
    assert f"given {found + 1} GPUs, but torch finds {found}" in check(found + 1).stderr
