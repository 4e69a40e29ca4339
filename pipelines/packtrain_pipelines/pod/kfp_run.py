"""What a KFP package cannot ask for on every server, set by its pods on the Workflow that KFP makes of it.

- Retries: by default 2.15 and 2.16 do not retry a pod that is lost, and 2.17 not one that ends on SIGTERM.
- An exit handler: KFP's own hides the steps in a box, and does not run again after Retry. Argo's `onExit` does.
- The deadline, which a package can give from 2.17, and which Retry takes away after Terminate.
- A schedule's service account, which 2.15 to 2.16.1 ignore.
"""

import json
from typing import TYPE_CHECKING

from packtrain.store.documents import digest
from packtrain_pipelines.argo.pods import exit_template
from packtrain_pipelines.argo.status import RETRY_UNLESS_GIVEN_UP, Workflow
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.pod_spec import Object, without_empty
from packtrain_pipelines.jobs.job_spec import NO_SIDECAR
from packtrain_pipelines.jobs.placement import FINISH, JobSettings

if TYPE_CHECKING:
    from packtrain_pipelines.jobs.run import InClusterClient

_ON_EXIT = "packtrain-exit"


def amend_run(cluster: "InClusterClient", settings: JobSettings, exit_arguments: list[str] | None) -> None:
    def changes_to(workflow: Workflow) -> Object:
        wanted: Object = {"templates": [_retried(template) for template in workflow.spec["templates"]]}
        if exit_arguments:
            handler = _exit_handler(cluster, settings, exit_arguments)
            wanted = _with_exit_handler(wanted["templates"], workflow.spec.get("onExit"), handler)
        changes = {key: value for key, value in wanted.items() if value != workflow.spec.get(key)}
        if workflow.spec.get("activeDeadlineSeconds") is None:
            changes["activeDeadlineSeconds"] = round(workflow.age_seconds) + settings.deadline_seconds
        return changes

    cluster.patch_workflow(changes_to)


def set_service_account(cluster: "InClusterClient", account: str) -> None:
    """The run's later pods get it."""
    cluster.patch_workflow(
        lambda workflow: {} if workflow.spec.get("serviceAccountName") == account else {"serviceAccountName": account}
    )


def _retried(template: Object) -> Object:
    """KFP has one template for all the tasks that have retries."""
    if "container" not in template or "retryStrategy" not in template:
        return template
    return template | {"retryStrategy": template["retryStrategy"] | RETRY_UNLESS_GIVEN_UP}


def _with_exit_handler(templates: list[Object], present: str | None, handler: Object) -> Object:
    """Keep one that the installation has set, and those of the run's other plans."""
    by_name = {template["name"]: template for template in templates}
    if handler["name"] in by_name:
        return {"templates": templates}
    others = by_name.pop(_ON_EXIT)["steps"][0] if present == _ON_EXIT else [_call(present)] if present else []
    on_exit = {"name": _ON_EXIT, "steps": [[*others, _call(handler["name"])]]}
    return {"templates": [*by_name.values(), handler, on_exit], "onExit": _ON_EXIT}


def _call(template: str) -> Object:
    return {"name": template, "template": template}


def _exit_handler(cluster: "InClusterClient", settings: JobSettings, arguments: list[str]) -> Object:
    """Its pod is like this one, which has shown that it can start."""
    pool = settings.pool(FINISH, Cluster()).small.model_copy(update={"image": None})
    spec = cluster.step_pod.child_spec([], pool)
    (main,) = spec.pop("containers")
    metadata = without_empty(labels=pool.labels, annotations=pool.annotations | NO_SIDECAR)
    patch = json.dumps({"imagePullSecrets": spec.pop("imagePullSecrets", [])})
    template = exit_template(arguments, spec | {"metadata": metadata, "podSpecPatch": patch, "container": main})
    template["outputs"] = {
        "parameters": [each | {"globalName": each["name"]} for each in template["outputs"]["parameters"]]
    }
    return template | {"name": f"packtrain-{FINISH}-{digest(arguments)[:8]}"}
