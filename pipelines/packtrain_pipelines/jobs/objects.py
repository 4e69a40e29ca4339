"""A step's Job and its Service. The Job is compiled as a template, which the step's pod completes."""

import copy
import secrets

from packtrain.steps.plan import Plan
from packtrain.store.documents import digest
from packtrain.store.files import Location
from packtrain_pipelines.cluster import Cluster, Pool
from packtrain_pipelines.cluster.pod_fields import POD_SECURITY, Object, container, nodes_and_volumes
from packtrain_pipelines.form import shield

CONTAINER = "main"  # as Argo and KFP name a step's, too
RUN_LABEL, QUEUE_LABEL = "packtrain/run", "kueue.x-k8s.io/queue-name"

_PORT = 29500
_KEPT_SECONDS = 3600  # after it has ended, if no pod is left to delete it
_NO_SIDECAR = {"sidecar.istio.io/inject": "false"}  # it would outlive the ranks, and stand between them


def job_template(pool: Pool, cluster: Cluster) -> Object:
    labels = {"app.kubernetes.io/name": "packtrain"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"labels": labels | ({QUEUE_LABEL: pool.queue} if pool.queue else {})},
        "spec": {
            "completionMode": "Indexed",
            "completions": pool.nodes,
            "parallelism": pool.nodes,
            "backoffLimit": 0,  # ranks can only start together, so it is the step that is retried
            "activeDeadlineSeconds": cluster.deadline_seconds,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "suspend": pool.queue is not None,
            "template": {
                "metadata": {
                    "labels": labels | pool.labels | _NO_SIDECAR,
                    "annotations": pool.annotations | _NO_SIDECAR,
                },
                "spec": _pod_spec(pool, cluster),
            },
        },
    }


def _pod_spec(pool: Pool, cluster: Cluster) -> Object:
    arguments = [f"--processes={pool.processes}", f"--nodes={pool.nodes}", "--node=$(JOB_COMPLETION_INDEX)"]
    main = {"name": CONTAINER, "image": pool.image, "terminationMessagePolicy": "FallbackToLogsOnError"}
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": POD_SECURITY,
        "containers": [main | container(arguments, pool, cluster)],
        **nodes_and_volumes(pool),
    }


def job_name(plan: Plan, step: str) -> str:
    """The same for each attempt at a step."""
    return f"packtrain-{step}-{digest([str(plan.folder), plan.fingerprints[step]])[:10]}"


def run_label(run_folder: Location) -> str:
    """Runs in two stores may have one name."""
    return digest(str(run_folder))[:32]


def completed_job(template: Object, plan: Plan, step: str, own_pod: Object) -> Object:
    job, name = copy.deepcopy(template), job_name(plan, step)
    job["metadata"] |= {"name": name, "ownerReferences": [_owner_for(own_pod)]}
    job["metadata"]["labels"][RUN_LABEL] = run_label(plan.folder)
    spec, own = job["spec"]["template"]["spec"], own_pod["spec"]
    spec |= {key: own[key] for key in ("serviceAccountName", "imagePullSecrets") if key in own}
    (main,) = spec["containers"]
    main["image"] = main["image"] or next(each["image"] for each in own["containers"] if each["name"] == CONTAINER)
    main["args"] = [step, f"--plan={shield(str(plan.folder))}", *main["args"]]
    if job["spec"]["completions"] > 1:
        # A Service of its own: that of the Job which this one replaces may still be there, about to be collected.
        spec["subdomain"] = f"{name}-{secrets.token_hex(3)}"
        main["args"].append(f"--leader={name}-0.{spec['subdomain']}:{_PORT}")
    return job


def service_of(job: Object) -> Object | None:
    """It gives node 0's pod its name in DNS. One node needs none."""
    if not (name := job["spec"]["template"]["spec"].get("subdomain")):
        return None
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "ownerReferences": [_reference("batch/v1", "Job", job["metadata"])]},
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


def _owner_for(pod: Object) -> Object:
    """The Workflow, which KFP's runs are too: it outlasts a retry's change of pods."""
    for owner in pod["metadata"].get("ownerReferences", ()):
        if owner["kind"] == "Workflow":
            return _reference(owner["apiVersion"], owner["kind"], owner)
    return _reference("v1", "Pod", pod["metadata"])


def _reference(api_version: str, kind: str, names: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "name": names["name"], "uid": names["uid"]}
