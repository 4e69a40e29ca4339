"""The pod watch, through the real client, on replies that a real API server seldom gives."""

import json
from unittest.mock import Mock

import pytest
from kubernetes.client import ApiClient

from packtrain_pipelines.jobs import pods
from packtrain_pipelines.jobs.api import Api
from tests.platform.jobs.kubelet import INDEX

JOB = {"spec": {"completions": 1, "selector": {"matchLabels": {"job-name": "sft"}}}}
POD = {
    "metadata": {"name": "sft-0", "creationTimestamp": "", "annotations": {INDEX: "0"}},
    "status": {"phase": "Pending"},
}
EXPIRED = {"type": "ERROR", "object": {"code": 410, "reason": "Expired", "message": "too old resource version"}}


def reply(body):
    return Mock(data=body, stream=lambda **_: [body])


@pytest.mark.parametrize("event", [json.dumps(EXPIRED), '{"type": "MODIF'], ids=["expired", "truncated"])
def test_after_a_broken_watch_the_pods_are_listed_again_and_a_missed_deletion_is_seen(monkeypatch, event):
    listings = [json.dumps({"items": items, "metadata": {"resourceVersion": "7"}}) for items in ([POD], [])]
    replies = iter([listings[0], f"{event}\n", listings[1], ""])
    client = ApiClient()
    client.request = lambda *_, **__: reply(next(replies).encode())
    monkeypatch.setattr(pods, "POLL_SECONDS", 0)
    watcher = pods.PodWatcher(Api(client, "team"), JOB)
    assert [pod.gone for pod in watcher.poll()] == [False]
    assert [pod.gone for pod in watcher.poll()] == [True]
    assert not list(replies)
