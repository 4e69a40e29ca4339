"""Which node is named, from pods' states as a kubelet reports them. The first node of a case stopped first."""

from types import SimpleNamespace

import pytest

from packtrain_pipelines.jobs.diagnose import is_permanent, likely_cause, pending_reasons, root_cause
from packtrain_pipelines.jobs.pods import WorkerPod
from tests.platform.jobs.kubelet import INDEX, container_status


def ended(status, second=0, **details):
    return container_status("terminated", exitCode=status, finishedAt=f"2026-01-01T00:00:{second:02}Z", **details)


def deleted(status):
    return status | {"deleted": True}


RUNNING, LOST = container_status("running"), ended(3, message="Error: A rank was stopped.\n")
FULL_VOLUME = 'Usage of EmptyDir volume "shm" exceeds the limit "2Gi". '
SPEC = {"containers": [{"resources": {"limits": {"memory": "24Gi"}}}]}
PREEMPTION = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


@pytest.mark.parametrize(
    ("statuses", "exit_status", "index", "message"),
    [
        ([ended(1, 9, message="Error: Late."), ended(1, 5, message="Error: A.\nError: B.\n")], 1, 1, "first. B."),
        ([LOST, deleted(ended(143)), ended(2, 9, message="Error: Bad.")], 2, 2, "failed first. Bad."),
        ([LOST, ended(139, 9, message="a trace")], 1, 1, "failed first, with status 139"),
        ([LOST, deleted(ended(137, 9, reason="OOMKilled"))], 2, 1, "ran out of its 24Gi of `memory`: raise"),
        (
            [ended(143) | {"reason": "Evicted", "message": FULL_VOLUME}, LOST],
            2,
            0,
            "filling its 2Gi of `shared_memory`",
        ),
        ([ended(128, reason="StartError", message="no such file")], 1, 0, "could not start (no such file)"),
        ([LOST, deleted(ended(143) | {"conditions": [PREEMPTION]})], 1, 1, "the cluster (PreemptionByScheduler)"),
        ([LOST, ended(137) | {"reason": "Evicted", "message": "Volume full. "}], 1, 1, "(Evicted: Volume full)"),
        ([deleted(ended(137)), LOST], 1, 0, "was deleted"),
        ([LOST, deleted(container_status("waiting", reason="ErrImagePull"))], 1, 1, "never started (ErrImagePull)"),
        ([LOST, deleted(RUNNING)], 1, 1, "no longer answers"),
        ([ended(143), LOST], 1, 0, "was stopped by SIGTERM"),
        ([LOST, deleted(ended(137))], 1, 0, "check the network"),
    ],
)
def test_a_cause_is_told_from_its_consequences(statuses, exit_status, index, message):
    nodes = []
    for number, status in enumerate(statuses):
        metadata = {"name": "pod", "annotations": {INDEX: str(number)}}
        metadata |= {"deletionTimestamp": "2026-01-01T00:00:30Z"} if "deleted" in status else {}
        nodes.append(WorkerPod({"metadata": metadata, "spec": SPEC, "status": status}))
    failure = root_cause(nodes) or likely_cause(nodes)
    assert failure.exit_status == exit_status
    assert str(failure).startswith(f"Node {index} ") and message in str(failure)


@pytest.mark.parametrize(
    ("refusal", "permanent"),
    [
        ("exceeded quota: team, requested: cpu=4,gpu=8, used: cpu=1,gpu=8, limited: cpu=4500m,gpu=8", False),
        ("exceeded quota: team, requested: memory=1Ti, used: memory=0, limited: memory=900Gi", True),
        ('violates PodSecurity "restricted:latest": host namespaces', True),
    ],
)
def test_a_refused_pod_is_waited_for_only_if_the_quota_could_ever_hold_it(refusal, permanent):
    events = {"items": [{"message": f'Error creating: pods "job-0-abcde" is forbidden: {refusal}'}]}
    job = {"metadata": {"uid": "1"}, "spec": {"completions": 1}}
    (reason,) = pending_reasons(SimpleNamespace(list=lambda *_, **__: events), job, [])
    assert reason == (f"The Job cannot create a pod: {refusal}.", permanent)


@pytest.mark.parametrize(
    ("refusal", "permanent"),
    [
        ('admission webhook "policy" denied the request: no root', True),
        ("exceeded quota: team, requested: cpu=8, used: cpu=0, limited: cpu=4", True),
        ("exceeded quota: team, requested: cpu=4, used: cpu=500m, limited: cpu=4", False),
        ('Error creating: Internal error occurred: failed calling webhook "kueue": no endpoints available', False),
    ],
)
def test_a_refusal_that_may_pass_by_itself_is_waited_out(refusal, permanent):
    assert is_permanent(refusal) == permanent
