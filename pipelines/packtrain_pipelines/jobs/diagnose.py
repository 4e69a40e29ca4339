"""Which node made a Job fail. When one stops they all do, so most endings are only consequences.

What a retry would only meet again is BadInput.
"""

import re
import signal
from typing import NamedTuple

from packtrain.errors import BadInput, Failure, RankLost
from packtrain_pipelines.jobs.job_spec import condition
from packtrain_pipelines.jobs.pending import why_pending
from packtrain_pipelines.jobs.pods import Node

_TERMINATED, _KILLED = 128 + signal.SIGTERM, 128 + signal.SIGKILL
_VOLUME_KEYS = {"scratch": "scratch", "shm": "shared_memory"}
_WHERE_TO_RAISE = "in the cluster file or the form's `resources`, and run again"


class _Cause(NamedTuple):
    time: str  # RFC 3339 in UTC, which sorts as text
    failure: Failure


def first_cause(nodes: list[Node]) -> Failure | None:
    causes = [cause for node in nodes if (cause := _disruption(node) or _own_failure(node))]
    return min(causes, key=lambda cause: cause.time).failure if causes else None


def best_guess(nodes: list[Node]) -> Failure:
    """For when no node gives a cause. The first of `nodes` is the first that stopped."""
    if not nodes:
        return Failure("The Job failed, and its pods are gone.")
    first, ended = nodes[0], nodes[0].state("terminated") or {}
    if ended.get("exitCode") != RankLost.exit_status and first.is_deleted:
        return Failure(f"{first} was deleted.")
    for node in nodes:
        if not node.has_started and (reason := why_pending(node)):
            return Failure(f"{node} never started ({reason}).")
    for node in nodes:
        if not node.has_ended:
            return Failure(f"{node} no longer answers: check its machine.")
    if ended.get("exitCode") == _TERMINATED:
        return Failure(f"{first} was stopped by SIGTERM.")
    return Failure(f"{first} lost the others, and none gave a cause: check the network between them.")


def _disruption(node: Node) -> _Cause | None:
    """The cluster's doing: a preemption, a drain, or a kubelet that evicts or refuses the pod."""
    status = node.pod["status"]
    if full := re.search(r'EmptyDir volume "(scratch|shm)" exceeds the limit "([^"]+)"', status.get("message", "")):
        key = _VOLUME_KEYS[full[1]]
        return _Cause(
            "", BadInput(f"{node} was evicted for filling its {full[2]} of `{key}`: raise that {_WHERE_TO_RAISE}.")
        )
    if found := condition(node.pod, "DisruptionTarget"):
        time = found.get("lastTransitionTime")
    elif status["phase"] == "Failed" and "reason" in status:
        found, time = status, (node.state("terminated") or {}).get("finishedAt")
    else:
        return None
    why = ": ".join(found[key].strip() for key in ("reason", "message") if key in found).rstrip(".")
    return _Cause(time or "", Failure(f"{node} was stopped by the cluster ({why})."))


def _own_failure(node: Node) -> _Cause | None:
    if not (ended := node.state("terminated")):
        return None
    status, time = ended["exitCode"], ended.get("finishedAt") or ""
    if ended.get("reason") == "OOMKilled" and status:
        limit = node.pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
        return _Cause(time, BadInput(f"{node} ran out of its {limit} of `memory`: raise that {_WHERE_TO_RAISE}."))
    if status in (0, RankLost.exit_status, _TERMINATED) or (status == _KILLED and node.is_deleted):
        return None
    kind = BadInput if status == BadInput.exit_status else Failure
    failed = f"{node} failed" if node.alone else f"{node} failed first"
    if ended.get("reason") == "StartError":  # as when the image is not packtrain's
        return _Cause(time, Failure(f"{node} could not start ({ended.get('message', '')})."))
    if errors := re.findall(r"^Error: (.*)", ended.get("message", ""), re.MULTILINE):  # the end of its log
        return _Cause(time, kind(errors[-1] if node.alone else f"{failed}. {errors[-1]}"))
    return _Cause(time, kind(f"{failed}, with status {status}: see its lines in the step's log."))
