"""Submits, follows and schedules Argo Workflows through the Kubernetes API."""

from typing import Any

from kubernetes import client
from urllib3.exceptions import HTTPError

from packtrain.errors import BadInput, Failure
from packtrain.progress import waiting
from packtrain_pipelines.argo import templates
from packtrain_pipelines.argo.status import Workflow
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.connection import connect, reason_of
from packtrain_pipelines.submission.cron import Cron
from packtrain_pipelines.submission.platform import Run, RunSpec, RunState, Scheduled, object_name

_TIMEOUT = (10, 60)


class Argo:
    def __init__(self, cluster: Cluster, host: str | None) -> None:
        connection, default_namespace = connect()
        self._api = client.CustomObjectsApi(connection)
        self._namespace = cluster.namespace or default_namespace
        self._ui = host

    def submit(self, run_spec: RunSpec) -> Run:
        metadata = self._create("workflows", templates.workflow(run_spec))["metadata"]
        name = metadata["name"]
        watch = f"argo watch --namespace {self._namespace} {name}"
        return Run(metadata["uid"], name, f"{self._ui}/workflows/{self._namespace}/{name}" if self._ui else watch)

    def state(self, run: Run) -> RunState:
        if not (found := self._call("get", "workflows", run.name)):  # someone has deleted it
            return RunState("cancelled", None)
        workflow = Workflow(found)
        phase = workflow.status.get("phase")
        if phase in (None, "", "Pending", "Running"):
            return RunState(None, workflow)
        if phase == "Succeeded":
            return RunState("succeeded", workflow)
        return RunState("cancelled" if workflow.is_cancelled else "failed", workflow)

    def cancel(self, run: Run) -> None:
        self._call("patch", "workflows", run.name, {"spec": {"shutdown": "Stop"}})

    def schedule(self, run_spec: RunSpec, cron: Cron) -> Scheduled:
        wanted = templates.cron_workflow(run_spec, cron)
        name = object_name(run_spec.name)
        if not (present := self._call("get", "cronworkflows", name)):
            self._create("cronworkflows", wanted)
            return Scheduled("Created", paused=False)
        paused = present["spec"].get("suspend", False)
        # All else stays: the status has the run in progress, which the next one must not overlap.
        spec = wanted["spec"] | {key: value for key, value in present["spec"].items() if key == "suspend"}
        replaced = self._call("replace", "cronworkflows", name, present | {"spec": spec})
        return Scheduled("Kept" if replaced and replaced["spec"] == present["spec"] else "Updated", paused)

    def pause(self, name: str, paused: bool) -> bool:
        return bool(self._call("patch", "cronworkflows", object_name(name), {"spec": {"suspend": paused}}))

    def delete(self, name: str) -> bool:
        return bool(self._call("delete", "cronworkflows", object_name(name), propagation_policy="Orphan"))

    def _create(self, plural: str, body: dict[str, Any]) -> Any:
        if created := self._call("create", plural, body):
            return created
        raise BadInput(f"The cluster has no namespace `{self._namespace}`, or no Argo Workflows: see docs/argo.md.")

    def _call(self, verb: str, plural: str, *arguments: object, **options: object) -> Any:
        """Return None if the object does not exist."""
        method = getattr(self._api, f"{verb}_namespaced_custom_object")
        where = (templates.GROUP, templates.VERSION, self._namespace, plural)
        server = f"The cluster at {self._api.api_client.configuration.host}"
        try:
            with waiting("the Kubernetes API"):
                return method(*where, *arguments, **options, _request_timeout=_TIMEOUT)
        except HTTPError:
            raise Failure(f"{server} cannot be reached: check the network, and kubectl's context.") from None
        except client.ApiException as error:
            if error.status == 404:
                return None
            kind = BadInput if error.status in (400, 401, 403, 422) else Failure
            raise kind(f"{server} refused to {verb} {plural} ({reason_of(error)}).") from None
