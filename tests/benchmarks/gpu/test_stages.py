"""The benchmark at its tiny size."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.benchmarks.gpu import comparison, fast, plain, results
from tests.benchmarks.gpu.work import SHAPES, STAGES, Work, random_model


def test_every_stage_runs_on_both_sides_with_only_the_torch_stack(tmp_path):
    absent = ["pydantic", "datasets", "pyarrow", "kfp", "html_to_markdown", "packtrain.store"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); from tests.benchmarks.gpu.__main__ import main"
    options = ["--size=tiny", "--steps=1", f"--results={tmp_path / 'found'}"]
    command = [sys.executable, "-c", f"{program}; main()", *options]
    lines = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[3]).splitlines()
    assert tuple(line.split(" | ")[1] for line in lines if line.count("tokens/s") == 2) == STAGES
    losses = {(each["stage"], each["side"]): each["loss"] for each in results.read(tmp_path / "found")}
    for stage in ("long", "sft", "full"):  # so both have the same weights, and train on the same tokens
        assert losses[stage, "packtrain"] == pytest.approx(losses[stage, "plain"], abs=5e-4)
    assert [losses["dpo", side] for side in results.SIDES] == pytest.approx([math.log(2)] * 2, abs=1e-3)


@pytest.fixture
def tiny():
    with random_model(SHAPES["tiny"], comparison.DEVICE) as folder:
        yield folder, Work(SHAPES["tiny"], 64)


def test_both_sides_adapt_every_linear_layer(tiny):
    folder, work = tiny
    backbone, _ = comparison.set_up_ours("sft", folder, work)
    theirs = plain.Model(folder, comparison.DEVICE, torch.float32, "sft").peft.parameters()
    expected = 2 * 16 * (2 * (64 + 64) + 2 * (64 + 32) + 3 * (64 + 128))  # q and o, k and v, and the MLP
    assert sum(weight.numel() for weight in backbone.adapters.parameters("policy")) == expected
    assert sum(weight.numel() for weight in theirs if weight.requires_grad) == expected


def test_the_plain_side_uses_less_memory_until_it_fits(tiny, monkeypatch):
    folder, work = tiny
    tried, logprobs = [], plain.Model.logprobs

    def scarce(model, sequences, last):
        tried.append(len(sequences))
        if not (model.base.is_gradient_checkpointing and model.base.training):
            raise torch.OutOfMemoryError
        return logprobs(model, sequences, last)

    work.sft = work.sft[:8]
    expected = comparison.time_plain("sft", folder, work, (1, 0))["loss"]
    monkeypatch.setattr(plain.Model, "logprobs", scarce)
    found = comparison.time_plain("sft", folder, work, (1, 0))
    assert tried[:5] == [8, 4, 2, 1, 1]
    assert (found["micro_batch"], found["checkpointing"], found["loss"]) == (1, True, pytest.approx(expected, abs=1e-3))


def test_a_side_that_fails_is_noted_and_the_other_is_still_timed(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(fast, "long", lambda *_: lambda: math.nan)
    assert not comparison.compare("tiny", "long", *tiny, (1, 0), 1, tmp_path / "found")
    ours, theirs = results.read(tmp_path / "found")
    assert ours["error"] == "ArithmeticError: the loss is not finite"
    assert theirs["tokens_per_second"] == pytest.approx(4 * 64 / theirs["seconds"])
