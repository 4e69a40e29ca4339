"""A whole run, the run after it, and runs that cannot succeed."""

import json
import re
import time

import pytest
import yaml

from packtrain_pipelines.argo.status import STUCK_SECONDS
from tests.live.cluster import eventually
from tests.platform.expansion import AWKWARD

STEPS = ["plan", "prepare", "sft", "merge-sft", "reward", "judge", "ppo", "merge-ppo", "evaluate", "promote"]
NO_SUCH_GPUS = {"gpus": 8, "selector": {"packtrain/no-such": "pool"}}
WRONG_IMAGE = "registry.invalid/packtrain:wrong"  # a name that never resolves


def test_a_run_promotes_its_model_and_the_next_reuses_every_step_and_asks_for_no_gpu(trial, webhook):
    first = trial.submit()
    said = first.exits(0)
    assert f"Promoted {trial.name} to version 1" in said
    assert [step for step in STEPS if f" {step}: done in" not in said] == []
    assert list(first.summary["steps"]) == STEPS
    assert "tiny-llama@" in (first.folder / "report.html").read().decode()
    (notice,) = webhook.notices(first)
    assert (notice["status"], notice["verdict"], notice["uri"]) == ("succeeded", "promoted", first.outputs["model"])
    assert (first.outputs["verdict"], first.outputs["error"]) == ("promoted", "")

    again = trial.submit(steps=dict.fromkeys(("sft", "reward", "judge", "ppo", "evaluate"), NO_SUCH_GPUS))
    assert "current as version 1 already" in again.exits(0)
    assert [name for name, step in again.summary["steps"].items() if not step["reused"]] == ["plan", "promote"]
    assert not first.jobs() and not again.jobs()


def test_bad_input_fails_at_once_with_its_cause(trial, webhook):
    absent = f"{trial.store}/{AWKWARD}.jsonl"  # which must come back as it was typed
    run = trial.submit(f"data={json.dumps(absent)}")
    cause = f"There is no data at {absent}"
    assert cause in run.exits(2).splitlines()[-1]
    (notice,) = webhook.notices(run)
    assert (notice["status"], notice["name"]) == ("failed", trial.name)
    assert cause in notice["error"] and cause in run.outputs["error"]
    (pod,) = run.own_pods("plan")
    assert run.cluster.log(pod).count("Created the Job") == 1


def test_wait_ends_a_run_whose_image_is_wrong(trial):
    run = trial.submit(image=WRONG_IMAGE)
    assert re.search(rf"The run cannot start: .*{WRONG_IMAGE}", run.exits(2))
    run.ends("Failed")
    assert not run.own_pods("plan")


def test_a_run_whose_image_is_wrong_ends_with_nobody_waiting(trial):
    link = trial.packtrain("submit", image=WRONG_IMAGE, pull_minutes=0.5).splitlines()[-1]
    started = time.monotonic()
    run = trial.adopt(trial.platform.id_in(link)).ends("Failed")
    assert time.monotonic() - started < 300
    assert run.own_pods("check-image") and not run.own_pods("plan")


def test_a_step_whose_own_image_is_wrong_fails_with_the_cause(trial):
    run = trial.submit("pipeline=sft", steps={"prepare": {"image": WRONG_IMAGE}})
    assert re.search(rf"The run failed\. .* is pending: .*{WRONG_IMAGE}", run.exits(2))
    assert not run.jobs()


def test_a_step_that_waits_for_a_gpu_says_so_and_goes_on_waiting(trial):
    run = trial.submit("pipeline=sft", steps={"sft": NO_SUCH_GPUS})
    run.says("sft: waiting. The pod packtrain-sft-")
    eventually(lambda: "nodes are available" in run.said)
    time.sleep(STUCK_SECONDS + 20)
    assert not run.phase and len(run.jobs()) == 1


def test_a_step_that_runs_out_of_memory_says_what_to_raise_and_is_not_retried(trial):
    run = trial.submit("pipeline=sft", steps={"prepare": {"memory": "100Mi"}})
    assert "ran out of its 100Mi of `memory`: raise that" in run.exits(2)
    (pod,) = run.own_pods("prepare")
    assert run.cluster.log(pod).count("Created the Job") == 1


def test_a_gpu_that_cannot_be_used_fails_the_step(trial):
    nodes = trial.platform.cluster.get("nodes")["items"]
    if not any(node["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0" for node in nodes):
        pytest.skip("no node has a GPU")
    run = trial.submit("pipeline=sft", steps={"sft": {"gpus": 1}}, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "This pod was given 1 GPU, but torch" in run.exits(2)


def test_the_ready_template_runs_from_its_form_and_is_not_kept_for_ever(trial, argo, pytestconfig):
    template = yaml.safe_load((pytestconfig.rootpath / "pipelines/compiled/sft.argo.yaml").read_text())
    template["metadata"]["name"] = name = f"packtrain-{trial.name}"
    argo.cluster.create(template)
    form = [{"name": key, "value": value} for key, value in trial.form("pipeline=sft").items()]
    spec = {"workflowTemplateRef": {"name": name}, "arguments": {"parameters": form}}
    workflow = {"apiVersion": template["apiVersion"], "kind": "Workflow", "metadata": {"name": name}, "spec": spec}
    run = trial.adopt(argo.cluster.create(workflow)["metadata"]["uid"]).ends("Succeeded")
    assert run.outputs["model"] == run.summary["steps"]["merge-sft"]["uri"]
    assert run.workflow["status"]["storedWorkflowTemplateSpec"]["ttlStrategy"]["secondsAfterCompletion"] > 0
