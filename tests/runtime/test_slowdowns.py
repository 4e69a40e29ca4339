"""A fast path that fails its self-check, from the rank that finds it to the webhook, the summary and the report."""

import json
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import torch
from lxml import html
from torch._dynamo.exc import BackendCompilerFailed

from packtrain.distributed import collectives
from packtrain.errors import Failure
from packtrain.models.engine.faults import Fault
from packtrain.models.ops import attention_cpu
from packtrain.progress import Slowdown
from packtrain.runtime.execute import execute, make
from packtrain.runtime.slowdowns import StepSlowdowns
from packtrain.runtime.worker import TorchrunGroup
from packtrain.store.artifacts import Artifacts
from packtrain.store.checkpoints import Checkpoints
from packtrain.store.location import Location
from packtrain.tracking import webhook
from tests import runs
from tests.rank_group import RankGroup
from tests.runtime.test_execute import plan_for
from tests.tracking.webhook_server import listening

BRIEF = ("pipeline=sft", "sft.max_steps=2", "sft.held_out=8", "evaluate.prompts=4", "evaluate.max_new_tokens=4")
MESSAGE = "<!channel> *hunter2* in /home/ann/My Models/kernel.so"
CAUSE = "the self-check of blocked attention failed (it raised `ImportError`"


def broken_attention():
    return mock.patch.object(attention_cpu, "_BlockedAttention", side_effect=ImportError(MESSAGE))


def steps_named(warnings):
    assert all(CAUSE in warning and "add `blocks` to `PACKTRAIN_SKIP_PATHS`" in warning for warning in warnings)
    return [warning.partition(":")[0].removeprefix("The step ") for warning in warnings]


def in_report(summary):
    page = html.parse(summary["report"])
    return [each.text_content().removeprefix("Warning: ") for each in page.xpath("//p[@class='warning']")]


def test_it_is_told_before_training_and_at_the_end_and_again_when_the_step_is_reused(
    tiny_recipe, tmp_path, monkeypatch, capsys
):
    send, was_stored = webhook.send, []

    def watched(payload):
        was_stored.append(any(tmp_path.glob("artifacts/sft/*/*")))
        send(payload)

    monkeypatch.setattr(webhook, "send", watched)
    with listening() as notices, broken_attention():
        summary = runs.run_regardless(tiny_recipe, tmp_path, *BRIEF)
    # `evaluate` loads two models, and is told of once.
    assert [(each["event"], each.get("step")) for each in notices] == [
        ("warning", "sft"),
        ("warning", "evaluate"),
        ("run", None),
    ]
    assert was_stored == [False, True, True]
    warnings = summary["warnings"]
    assert steps_named(warnings) == ["`sft` is slowed", "`evaluate` is slowed"]
    assert notices[0]["warnings"] == warnings[:1] and notices[2]["warnings"] == in_report(summary) == warnings
    log = capsys.readouterr().err
    assert all(f"\nWarning: {warnings[0]}" in text for text in (notices[0]["text"], notices[2]["text"], log))
    stored = [file.read_text() for pattern in ("*.json", "*.html", "*.md") for file in tmp_path.rglob(pattern)]
    assert MESSAGE in log and not any("hunter2" in text for text in (*stored, json.dumps(notices)))

    with listening() as notices:
        again = runs.run_regardless(tiny_recipe, tmp_path, *BRIEF, "evaluate.prompts=5")
    assert runs.worked(again) == ["evaluate"] and [each["event"] for each in notices] == ["run"]
    assert steps_named(again["warnings"]) == ["`sft` was slowed in an earlier run"]
    assert in_report(again) == again["warnings"]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_failed_run_tells_of_it_and_the_next_only_if_it_resumes(tiny_recipe, tmp_path, resumes):
    def run():
        return runs.run(tiny_recipe, tmp_path, *BRIEF, until="sft")

    publish = Artifacts.publish

    def fail_at_the_end(self, step, fingerprint, *rest):
        if step == "sft" and "checkpoints" not in fingerprint:
            raise Failure("The store is down.")
        return publish(self, step, fingerprint, *rest)

    with broken_attention(), mock.patch.object(Artifacts, "publish", fail_at_the_end):
        failed = run()
    assert failed["status"] == "failed" and steps_named(failed["warnings"]) == ["`sft` is slowed"]
    if not resumes:
        shutil.rmtree(tmp_path / "artifacts/sft")
    assert steps_named(run()["warnings"]) == (["`sft` was slowed in an earlier run"] if resumes else [])


def test_a_second_resume_keeps_it(tmp_path):
    def checkpoints(*found):
        return Checkpoints(Artifacts(Location.of(tmp_path)), "sft", "f", {}, lambda: list(found))

    slowdown = Slowdown("flash", "the self-check of flash attention", "it is off", "Report it.")
    checkpoints(slowdown).add(1, lambda folder: None)
    for step in (2, 3, 4):
        (resumed := checkpoints()).restore(lambda folder: None)
        resumed.add(step, lambda folder: None)
    assert resumed.slowdowns() == [slowdown]


def test_a_path_that_the_user_skips_is_no_warning(tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("PACKTRAIN_SKIP_PATHS", "blocks")
    with listening() as notices, broken_attention():
        summary = runs.run(tiny_recipe, tmp_path, *BRIEF, until="sft")
    assert summary["status"] == "succeeded" and summary["warnings"] == []
    assert [each["event"] for each in notices] == ["run"]


def _make_with_a_fault_on(ranks, plan):
    with broken_attention() if collectives.rank() in ranks else mock.patch.dict({}):
        return make(plan, "sft", TorchrunGroup())


def test_a_fault_on_one_rank_is_told_and_one_on_all_is_told_once(tiny_recipe, tmp_path):
    with listening() as notices, RankGroup(2) as group:
        for faulty in ((1,), (0, 1)):
            plan = plan_for(tiny_recipe, tmp_path / str(len(faulty)), *BRIEF, until="sft")
            execute(plan, "prepare")
            result, _ = group.run(_make_with_a_fault_on, faulty, plan)
            (slowdown,) = result.slowdowns
            assert slowdown.path == "blocks" and slowdown.rank in faulty
            assert f"first on rank {slowdown.rank} (" in notices.pop()["text"] and not notices


def test_a_retry_in_a_bucket_is_not_told_again_and_a_store_that_is_down_stops_nothing(tiny_recipe, bucket):
    plan = plan_for(tiny_recipe, bucket, *BRIEF, until="sft")
    found = [Slowdown("flash", "the self-check of flash attention", "it is off by <1%", "Report it.")]
    with listening() as notices:
        for _ in range(2):
            StepSlowdowns(plan, "sft").report(found)
        assert len(notices) == 1 and "off by &lt;1%" in notices[0]["text"]
        down = mock.Mock(side_effect=Failure("The store is down."))
        with mock.patch.multiple(Location, create=down, children=down):
            (slowdowns := StepSlowdowns(plan, "ppo")).report(found)
            assert len(notices) == 2 and [each.step for each in slowdowns.all()] == ["ppo"]


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        (None, "there is no C compiler"),
        ("gcc-12", "there is no C compiler"),
        ("/bin/false", "the C compiler could not build"),
    ],
)
def test_tritons_own_errors_are_put_in_plain_words(tmp_path, monkeypatch, compiler, cause):
    build = pytest.importorskip("triton.runtime.build", reason="only torch's CUDA build brings Triton")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", compiler) if compiler else monkeypatch.delenv("CC", raising=False)
    with pytest.raises((RuntimeError, OSError, subprocess.CalledProcessError)) as raised:
        build.compile_module_from_src("", "empty")
    fault = Fault.of(BackendCompilerFailed(Path, raised.value, None))
    assert fault.cause.startswith(cause) and "`gcc`" in fault.advice and "backend=" not in fault.message


def test_running_out_of_memory_is_not_blamed_on_a_library():
    assert Fault.of(torch.OutOfMemoryError("CUDA out of memory")).cause == "it ran out of memory"
