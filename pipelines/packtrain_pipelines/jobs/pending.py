"""Why a Job's pods have not started, and whether they ever will."""

import re
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from packtrain_pipelines.argo.status import cannot_start
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import Api, Forbidden
from packtrain_pipelines.jobs.job_spec import QUEUE_LABEL
from packtrain_pipelines.jobs.pods import Node


class Wait(NamedTuple):
    note: str
    hopeless: bool = False  # unlike a wait for a node, a queue or room in a quota, it needs someone to mend it


def what_is_awaited(api: Api, job: Object, nodes: list[Node]) -> list[Wait]:
    if job["spec"].get("suspend"):
        queue = job["metadata"]["labels"].get(QUEUE_LABEL)
        return [Wait(f"The Job waits in the queue `{queue}`." if queue else "The Job is suspended.")]
    present = [node for node in nodes if not node.is_deleted]
    reasons = [(node, reason) for node in present if (reason := why_pending(node))]
    waits = [Wait(f"{node} is pending: {reason}.", cannot_start(reason)) for node, reason in reasons]
    if len(present) < job["spec"]["completions"] and (refusal := _last_refusal(api, job)):
        waits.append(refusal)
    return waits


def why_pending(node: Node) -> str | None:
    if waiting := node.state("waiting"):
        return ": ".join(waiting[key] for key in ("reason", "message") if key in waiting).rstrip(".")
    for each in node.pod["status"].get("conditions", ()):
        if (each["type"], each["status"]) == ("PodScheduled", "False"):
            return str(each.get("message", "it is not scheduled")).rstrip(".")
    return None


def _last_refusal(api: Api, job: Object) -> Wait | None:
    """That of a quota or an admission policy, which is told only in an event."""
    about = f"involvedObject.uid={job['metadata']['uid']},reason=FailedCreate"
    try:
        events = api.list("events", fieldSelector=about)["items"]
        message = max(events, key=lambda event: event.get("lastTimestamp") or "")["message"] if events else None
    except Forbidden:  # KFP's `pipeline-runner` may not read events, but may create pods
        message = api.refusal_of_pod(job["spec"]["template"])
    if not message:
        return None
    reason = re.sub(r'^.*pods "[^"]*" is forbidden: ', "", message).rstrip(".")  # each try has a new name
    return Wait(f"The Job cannot make a pod: {reason}.", is_final(reason))


def is_final(refusal: str) -> bool:
    """Tell a policy's refusal from a quota that others fill, and from an admission webhook that is down."""
    return not ("Internal error occurred" in refusal or _fits_the_quota_later(refusal))


def _fits_the_quota_later(reason: str) -> bool:
    if not (found := re.search(r"exceeded quota: .*, requested: (\S+), used: \S+, limited: (\S+)", reason)):
        return False
    requested, limited = (dict(pair.split("=") for pair in amounts.split(",")) for amounts in found.groups())
    return all(parse_quantity(amount) <= parse_quantity(limited[name]) for name, amount in requested.items())
