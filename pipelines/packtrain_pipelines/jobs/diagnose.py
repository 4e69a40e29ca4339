"""Explains why the pods of a Job are pending, or which made it fail. What a retry cannot fix is BadInput."""

import re
import signal
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from packtrain.errors import BadInput, Failure, RankLost
from packtrain_pipelines.argo.status import cannot_start
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import Api, Forbidden
from packtrain_pipelines.jobs.job_spec import QUEUE_LABEL
from packtrain_pipelines.jobs.pods import WorkerPod

_EXIT_SIGTERM = 128 + signal.SIGTERM
_EXIT_SIGKILL = 128 + signal.SIGKILL
_RAISE_LIMIT = "raise that in the cluster file or the run parameter `resources`, and run again"

_TimedFailure = tuple[str, Failure]  # the time is RFC 3339 in UTC, which sorts as text


class PendingReason(NamedTuple):
    message: str
    permanent: bool = False  # unlike a wait for a node, a queue or a quota, it needs someone to fix it


def condition(item: Object, *types: str) -> Object | None:
    """Find a Job's or a pod's first true condition of these types."""
    conditions = item.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] in types and each["status"] == "True"), None)


def failed_condition(job: Object) -> Object | None:
    """`Failed` is set only when all its pods have stopped, which one on a lost node never does."""
    return condition(job, "FailureTarget", "Failed")


def pending_reasons(api: Api, job: Object, pods: list[WorkerPod]) -> list[PendingReason]:
    if job["spec"].get("suspend"):
        queue = job["metadata"]["labels"].get(QUEUE_LABEL)
        return [PendingReason(f"The Job waits in the queue `{queue}`." if queue else "The Job is suspended.")]
    live = [pod for pod in pods if not pod.is_deleted]
    pending = [(pod, why) for pod in live if (why := _why_pending(pod))]
    reasons = [PendingReason(f"{pod} is pending: {why}.", cannot_start(why)) for pod, why in pending]
    if len(live) < job["spec"]["completions"] and (error := _admission_error(api, job)):
        error = re.sub(r'^.*pods "[^"]*" is forbidden: ', "", error).rstrip(".")  # each try has a new name
        reasons.append(PendingReason(f"The Job cannot create a pod: {error}.", is_permanent(error)))
    return reasons


def _why_pending(pod: WorkerPod) -> str | None:
    if waiting := pod.state("waiting"):
        return _reason_and_message(waiting)
    for each in pod.manifest["status"].get("conditions", ()):
        if each["type"] == "PodScheduled" and each["status"] == "False":
            return str(each.get("message", "it is not scheduled")).rstrip(".")
    return None


def _admission_error(api: Api, job: Object) -> str | None:
    """A quota's or an admission policy's rejection of a pod shows only in an event."""
    selector = f"involvedObject.uid={job['metadata']['uid']},reason=FailedCreate"
    try:
        events = api.list("events", field_selector=selector)["items"]
    except Forbidden:  # KFP's `pipeline-runner` may not read events, but may create pods
        return api.admission_error(job["spec"]["template"])
    return max(events, key=lambda event: event.get("lastTimestamp") or "")["message"] if events else None


def is_permanent(admission_error: str) -> bool:
    """Tell a policy's rejection from an admission webhook that is down, and from a quota that others have filled."""
    if "Internal error occurred" in admission_error:
        return False
    if not (quota := re.search(r"exceeded quota: .*, requested: (\S+), used: \S+, limited: (\S+)", admission_error)):
        return True
    requested, limited = (dict(pair.split("=") for pair in amounts.split(",")) for amounts in quota.groups())
    return any(parse_quantity(amount) > parse_quantity(limited[name]) for name, amount in requested.items())


def root_cause(pods: list[WorkerPod]) -> Failure | None:
    """Find the earliest real failure. When one pod stops they all do, so most exits are only consequences."""
    causes = [cause for pod in pods if (cause := _disruption(pod) or _container_failure(pod))]
    return min(causes, key=lambda cause: cause[0])[1] if causes else None


def likely_cause(pods: list[WorkerPod]) -> Failure:
    """Guess, when no pod shows a root cause. `pods` are in the order in which they stopped."""
    if not pods:
        return Failure("The Job failed, and its pods are gone.")
    exit_code = (pods[0].state("terminated") or {}).get("exitCode")
    if exit_code != RankLost.exit_status and pods[0].is_deleted:
        return Failure(f"{pods[0]} was deleted.")
    for pod in pods:
        if not pod.has_started and (reason := _why_pending(pod)):
            return Failure(f"{pod} never started ({reason}).")
    for pod in pods:
        if not pod.has_ended:
            return Failure(f"{pod} no longer answers: check its machine.")
    if exit_code == _EXIT_SIGTERM:
        return Failure(f"{pods[0]} was stopped by SIGTERM.")
    return Failure(f"{pods[0]} lost contact with the others, and none gave a cause: check the network between them.")


def _disruption(pod: WorkerPod) -> _TimedFailure | None:
    """Detect a preemption, a drain, or a kubelet that evicted or rejected the pod."""
    status = pod.manifest["status"]
    if full := re.search(r'EmptyDir volume "(scratch|shm)" exceeds the limit "([^"]+)"', status.get("message", "")):
        key = "shared_memory" if full[1] == "shm" else "scratch"
        return "", BadInput(f"{pod} was evicted for filling its {full[2]} of `{key}`: {_RAISE_LIMIT}.")
    if disruption := condition(pod.manifest, "DisruptionTarget"):
        time = disruption.get("lastTransitionTime")
    elif status["phase"] == "Failed" and "reason" in status:
        time = (pod.state("terminated") or {}).get("finishedAt")
    else:
        return None
    return time or "", Failure(f"{pod} was stopped by the cluster ({_reason_and_message(disruption or status)}).")


def _container_failure(pod: WorkerPod) -> _TimedFailure | None:
    if not (terminated := pod.state("terminated")):
        return None
    exit_code = terminated["exitCode"]
    time = terminated.get("finishedAt") or ""
    if terminated.get("reason") == "OOMKilled" and exit_code:
        limit = pod.manifest["spec"]["containers"][0]["resources"]["limits"]["memory"]
        return time, BadInput(f"{pod} ran out of its {limit} of `memory`: {_RAISE_LIMIT}.")
    if exit_code in (0, RankLost.exit_status, _EXIT_SIGTERM) or (exit_code == _EXIT_SIGKILL and pod.is_deleted):
        return None
    if terminated.get("reason") == "StartError":  # as when the image is not packtrain's
        return time, Failure(f"{pod} could not start ({terminated.get('message', '')}).")
    kind = BadInput if exit_code == BadInput.exit_status else Failure
    failed = f"{pod} failed" if pod.single_node else f"{pod} failed first"
    if errors := re.findall(r"^Error: (.*)", terminated.get("message", ""), re.MULTILINE):  # the end of its log
        return time, kind(errors[-1] if pod.single_node else f"{failed}. {errors[-1]}")
    return time, kind(f"{failed}, with status {exit_code}: see its lines in the step's log.")


def _reason_and_message(status: Object) -> str:
    return ": ".join(status[key].strip() for key in ("reason", "message") if key in status).rstrip(".")
