"""A step's Job and its Service."""

import secrets
from typing import NamedTuple

from packtrain.store.documents import digest
from packtrain.store.location import Location
from packtrain_pipelines.cluster import Pool
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.own_pod import OwnPod, reference

RUN_LABEL, STEP_LABEL, QUEUE_LABEL = "packtrain/run", "packtrain/step", "kueue.x-k8s.io/queue-name"
NO_SIDECAR = {"sidecar.istio.io/inject": "false"}  # it would outlive the ranks, and stand between them

_PORT = 29500
_KEPT_SECONDS = 3600  # after it has ended, if no pod is left to delete it


class Work(NamedTuple):
    """What a Job is to do."""

    run_folder: Location
    step: str
    arguments: list[str]  # of `packtrain-step`
    fingerprint: str = ""

    @property
    def job_name(self) -> str:
        """The same for each attempt at the work."""
        return f"packtrain-{self.step}-{digest([str(self.run_folder), self.arguments, self.fingerprint])[:10]}"


def run_label(run_folder: Location) -> str:
    """Runs in two stores may have one name."""
    return digest(str(run_folder))[:32]


def job_for(work: Work, pool: Pool, own_pod: OwnPod, deadline_seconds: int) -> Object:
    labels = {"app.kubernetes.io/name": "packtrain", RUN_LABEL: run_label(work.run_folder), STEP_LABEL: work.step}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": work.job_name,
            "labels": labels | ({QUEUE_LABEL: pool.queue} if pool.queue else {}),
            "ownerReferences": [own_pod.owner],
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": pool.nodes,
            "parallelism": pool.nodes,
            "backoffLimit": 0,  # ranks can only start together, so it is the whole Job that is retried
            "activeDeadlineSeconds": deadline_seconds,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "suspend": pool.queue is not None,
            "template": {
                "metadata": {"labels": labels | pool.labels | NO_SIDECAR, "annotations": pool.annotations | NO_SIDECAR},
                "spec": _worker_spec(work, pool, own_pod),
            },
        },
    }


def _worker_spec(work: Work, pool: Pool, own_pod: OwnPod) -> Object:
    arguments = [work.step, "--worker", *work.arguments, f"--gpus={pool.gpus}", f"--nodes={pool.nodes}"]
    fields: Object = {"restartPolicy": "Never", "automountServiceAccountToken": False}
    if pool.nodes > 1:
        # A Service of its own: that of the Job which this one replaces may still be there, about to be collected.
        fields["subdomain"] = f"{work.job_name}-{secrets.token_hex(3)}"
        arguments += ["--node=$(JOB_COMPLETION_INDEX)", f"--leader={work.job_name}-0.{fields['subdomain']}:{_PORT}"]
    spec = own_pod.spec_like(arguments, pool)
    spec["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError"
    return spec | fields


def service_of(job: Object) -> Object | None:
    """It gives node 0's pod its name in DNS. One node needs none."""
    if not (name := job["spec"]["template"]["spec"].get("subdomain")):
        return None
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "ownerReferences": [reference("batch/v1", "Job", job["metadata"])]},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": job["spec"]["selector"]["matchLabels"],
        },
    }


def condition(item: Object, *kinds: str) -> Object | None:
    """A Job's or a pod's first condition that holds, of these kinds."""
    held = (each for each in item.get("status", {}).get("conditions") or () if each["status"] == "True")
    return next((each for each in held if each["type"] in kinds), None)


def failure_of(job: Object) -> Object | None:
    """`Failed` comes only when all its pods have stopped, which one on a lost machine never does."""
    return condition(job, "FailureTarget", "Failed")
