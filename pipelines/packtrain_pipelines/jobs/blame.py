"""Which node made a Job fail. When one stops they all do, so most endings are only consequences."""

import re
import signal
from typing import NamedTuple

from packtrain.errors import BadInput, Failure, RankLost
from packtrain_pipelines.jobs.objects import condition
from packtrain_pipelines.jobs.pending import why_pending
from packtrain_pipelines.jobs.pods import Node

_TERMINATED, _KILLED = 128 + signal.SIGTERM, 128 + signal.SIGKILL
_RESUME = "run again to go on from the last checkpoint"


class _Cause(NamedTuple):
    time: str  # RFC 3339 in UTC, which sorts as text
    failure: Failure


def first_cause(nodes: list[Node]) -> Failure | None:
    causes = [cause for node in nodes if (cause := _disruption(node) or _own_failure(node))]
    return min(causes, key=lambda cause: cause.time).failure if causes else None


def best_guess(nodes: list[Node]) -> Failure:
    """For when no node gives a cause. The first of `nodes` is the first that stopped."""
    if not nodes:
        return Failure(f"The Job failed, and its pods are gone: {_RESUME}.")
    first, ended = nodes[0], nodes[0].state("terminated") or {}
    if ended.get("exitCode") != RankLost.exit_status and first.is_deleted:
        return Failure(f"{first} was deleted: {_RESUME}.")
    for node in nodes:
        if not node.has_started and (reason := why_pending(node)):
            return Failure(f"{node} never started ({reason}): see to that, and run again.")
    for node in nodes:
        if not node.has_ended:
            return Failure(f"{node} no longer answers: check its machine, and {_RESUME}.")
    if ended.get("exitCode") == _TERMINATED:
        return Failure(f"{first} was told to stop: {_RESUME}.")
    return Failure(f"{first} lost the others, and none gave a cause: check the network between them, and {_RESUME}.")


def _disruption(node: Node) -> _Cause | None:
    """The cluster's doing: a preemption, a drain, or a kubelet that evicts or refuses the pod."""
    status = node.pod["status"]
    if found := condition(node.pod, "DisruptionTarget"):
        time = found.get("lastTransitionTime")
    elif status["phase"] == "Failed" and "reason" in status:
        found, time = status, (node.state("terminated") or {}).get("finishedAt")
    else:
        return None
    why = ": ".join(found[key].strip() for key in ("reason", "message") if key in found).rstrip(".")
    return _Cause(time or "", Failure(f"{node} was stopped by the cluster ({why}): {_RESUME}."))


def _own_failure(node: Node) -> _Cause | None:
    if not (ended := node.state("terminated")):
        return None
    status, time = ended["exitCode"], ended.get("finishedAt") or ""
    if ended.get("reason") == "OOMKilled":
        return _Cause(time, Failure(f"{node} ran out of memory: raise the step's `memory` in the cluster file."))
    if status in (0, RankLost.exit_status, _TERMINATED) or (status == _KILLED and node.is_deleted):
        return None
    kind = BadInput if status == BadInput.exit_status else Failure
    if errors := re.findall(r"^Error: (.*)", ended.get("message", ""), re.MULTILINE):  # the end of its log
        return _Cause(time, kind(f"{node} failed first. {errors[-1]}"))
    return _Cause(time, kind(f"{node} failed first, with status {status}: see its lines in the step's log."))
