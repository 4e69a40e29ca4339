"""Why a Job's pods have not started."""

import re

from packtrain_pipelines.cluster.pod_fields import Object
from packtrain_pipelines.jobs.api import Api
from packtrain_pipelines.jobs.objects import QUEUE_LABEL
from packtrain_pipelines.jobs.pods import Node


def what_is_awaited(api: Api, job: Object, nodes: list[Node]) -> list[str]:
    if job["spec"].get("suspend"):
        queue = job["metadata"]["labels"].get(QUEUE_LABEL)
        return [f"The Job waits in the queue `{queue}`." if queue else "The Job is suspended."]
    present = [node for node in nodes if not node.is_deleted]
    notes = [f"{node} is pending: {reason}." for node in present if (reason := why_pending(node))]
    if len(present) < job["spec"]["completions"] and (refusal := _last_refusal(api, job)):
        notes.append(f"The Job cannot make a pod: {refusal}.")
    return notes


def why_pending(node: Node) -> str | None:
    if waiting := node.state("waiting"):
        return ": ".join(waiting[key] for key in ("reason", "message") if key in waiting).rstrip(".")
    for each in node.pod["status"].get("conditions", ()):
        if (each["type"], each["status"]) == ("PodScheduled", "False"):
            return str(each.get("message", "it is not scheduled")).rstrip(".")
    return None


def _last_refusal(api: Api, job: Object) -> str | None:
    """That of a quota or an admission policy, which is told only in an event."""
    about = f"involvedObject.uid={job['metadata']['uid']},reason=FailedCreate"
    if not (events := api.list("events", fieldSelector=about)["items"]):
        return None
    last = max(events, key=lambda event: event.get("lastTimestamp") or "")
    return re.sub(r'^.*pods "[^"]*" is forbidden: ', "", last["message"]).rstrip(".")  # each try has a new name
