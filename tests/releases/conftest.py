import sys

import pytest

from packtrain.runtime import __main__ as step_main
from packtrain_pipelines import local


@pytest.fixture
def steps_in_this_process(monkeypatch):
    """`packtrain run` would import torch anew for each step, which takes five times as long as a toy run's work."""

    def run_step(*arguments):
        monkeypatch.setattr(sys, "argv", ["step", *arguments])
        return step_main._run(step_main._parse_arguments())

    monkeypatch.setattr(local, "run_step", run_step)
