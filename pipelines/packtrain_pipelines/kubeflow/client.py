"""Submitting, following and scheduling runs on Kubeflow Pipelines."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from kfp_server_api import ApiException

from packtrain.errors import BadInput, Failure
from packtrain_pipelines.argo.status import Workflow
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.pod_spec import Object, without_empty
from packtrain_pipelines.kubeflow.connection import Client, talking, where
from packtrain_pipelines.kubeflow.pipelines import build, package
from packtrain_pipelines.kubeflow.schedules import enabled_copy, ignored_account, schedule_body
from packtrain_pipelines.submission.cron import Cron
from packtrain_pipelines.submission.platform import Run, RunSpec, RunState, Scheduled, object_name

_ENDINGS = {"SUCCEEDED": "succeeded", "FAILED": "failed", "CANCELED": "cancelled", "SKIPPED": "cancelled"}
_SCHEDULES = "v2beta1/recurringruns"


class Kubeflow:
    def __init__(self, cluster: Cluster, host: str | None) -> None:
        self._host = host or os.environ.get("KF_PIPELINES_ENDPOINT", "").rstrip("/")
        if not self._host and "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise BadInput("Kubeflow Pipelines' address is not given: pass --host, as in https://example.com/pipeline.")
        with talking(self._host):
            self._client = Client(self._host)
            self._namespace = cluster.namespace or self._client.get_user_namespace() or None
            if self._client.get_kfp_healthz().multi_user and not self._namespace:
                raise BadInput("This Kubeflow has several users: set the cluster file's `namespace` to your profile.")
            self._cluster = cluster.model_copy(update={"kfp_version": self._client.version()})

    def submit(self, run_spec: RunSpec) -> Run:
        name = f"{run_spec.name} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        given = {
            "service_account": self._cluster.service_account,
            "runtime_config": {"parameters": run_spec.params.escaped()},
        }
        with talking(self._host):
            body = without_empty(display_name=name, **given) | self._what_to_run(run_spec)
            run_id = self._client.request("POST", "v2beta1/runs", body)["run_id"]
        query = f"?ns={quote(self._namespace)}" if self._namespace else ""
        return Run(run_id, name, f"{self._host or '/pipeline'}/{query}#/runs/details/{run_id}")

    def state(self, run: Run) -> RunState:
        with talking(self._host):
            if not (found := self._client.find(f"v2beta1/runs/{run.id}")):  # someone has deleted it
                return RunState("cancelled", None)
            workflow = self._workflow(run)
        ending = _ENDINGS.get(found.get("state", ""))
        history = [each.get("state") for each in found.get("state_history") or ()]
        if ending == "failed" and "CANCELING" in history[-2:]:  # KFP calls a run failed once it has terminated it
            ending = "cancelled"
        return RunState(ending, workflow)

    def cancel(self, run: Run) -> None:
        with talking(self._host):
            self._client.request("POST", f"v2beta1/runs/{run.id}:terminate")

    def schedule(self, run_spec: RunSpec, cron: Cron) -> Scheduled:
        """KFP cannot change a recurring run, so a new one takes the old one's place."""
        body = schedule_body(run_spec, cron)
        with talking(self._host):
            old = self._schedules(run_spec.name)
            body |= self._what_to_run(run_spec, ignored_account(self._cluster))
            paused = any(schedule["status"] == "DISABLED" for schedule in old)
            stamp = f"Made by packtrain schedule ({_hash(json.dumps(body, sort_keys=True))})."
            if [schedule.get("description") for schedule in old] == [stamp]:
                return Scheduled("Kept", paused)
            self._replace(old, body | {"description": stamp, "mode": "DISABLE" if paused else "ENABLE"})
        return Scheduled("Updated" if old else "Created", paused)

    def pause(self, name: str, paused: bool) -> bool:
        with talking(self._host):
            schedules = self._schedules(name)
            if paused:
                for schedule in schedules:
                    self._client.request("POST", f"{_SCHEDULES}/{schedule['recurring_run_id']}:disable")
            elif schedules and schedules[0]["status"] == "DISABLED":
                # Merely enabled, it would at once run the last time that it missed.
                self._replace(schedules, enabled_copy(schedules[0]))
        return bool(schedules)

    def delete(self, name: str) -> bool:
        with talking(self._host):
            schedules = self._schedules(name)
            if not self._cluster.kfp_is_at_least(16):  # it would delete the run with the schedule
                self._refuse_during_a_run(schedules)
            self._delete(schedules)
        return bool(schedules)

    def _workflow(self, run: Run) -> Workflow | None:
        """Only the older API shows why a pod is pending."""
        with suppress(ApiException):  # a server that no longer has it
            runtime = self._client.request("GET", f"v1beta1/runs/{run.id}").get("pipeline_runtime", {})
            if manifest := runtime.get("workflow_manifest"):
                return Workflow(json.loads(manifest))
        return None

    def _what_to_run(self, run_spec: RunSpec, service_account: str = "") -> Object:
        general = RunSpec.general(run_spec.pipeline, self._cluster)
        text = package(build(general, self._cluster.kfp_is_at_least(17), service_account))
        version = self._upload(text, object_name(general.name))
        experiment = self._client.create_experiment(object_name(run_spec.name), namespace=self._namespace)
        return {"experiment_id": experiment.experiment_id, "pipeline_version_reference": version}

    def _upload(self, text: str, name: str) -> Object:
        """A version is named after its content, and uploaded once."""
        client, version_name = self._client, f"{name}-{_hash(text)}"

        def version_id() -> str | None:
            found = client.list_pipeline_versions(pipeline_id, filter=where("display_name", version_name))
            return found.pipeline_versions[0].pipeline_version_id if found.pipeline_versions else None

        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            file = Path(scratch) / f"{version_name}.yaml"
            file.write_text(text)
            pipeline_id = _found_or_made(
                lambda: client.get_pipeline_id(name, self._namespace),
                lambda: client.upload_pipeline(str(file), name, namespace=self._namespace).pipeline_id,
            )
            version = _found_or_made(
                version_id,
                lambda: client.upload_pipeline_version(str(file), version_name, pipeline_id).pipeline_version_id,
            )
        return {"pipeline_id": pipeline_id, "pipeline_version_id": version}

    def _schedules(self, name: str) -> list[Object]:
        named = where("display_name", object_name(name))
        found = self._client.request("GET", _SCHEDULES, page_size=100, namespace=self._namespace, filter=named)
        return list(found.get("recurringRuns", ()))

    def _replace(self, old: list[Object], body: Object) -> None:
        self._refuse_during_a_run(old)
        self._client.request("POST", _SCHEDULES, body)
        self._delete(old)

    def _refuse_during_a_run(self, schedules: list[Object]) -> None:
        for schedule in schedules:
            own = where("recurring_run_id", schedule["recurring_run_id"])
            query = {"page_size": 1, "sort_by": "created_at desc", "namespace": self._namespace, "filter": own}
            for run in self._client.request("GET", "v2beta1/runs", **query).get("runs", ()):
                if run.get("state") not in _ENDINGS:
                    raise Failure(
                        f"The run {run['display_name']} is in progress, and KFP cannot make this change without "
                        "overlapping or stopping it: give the command again when that run has ended."
                    )

    def _delete(self, schedules: list[Object]) -> None:
        for schedule in schedules:  # by default, a run in progress would go with it
            self._client.request("DELETE", f"{_SCHEDULES}/{schedule['recurring_run_id']}", propagation_policy="ORPHAN")


def _found_or_made(find: Callable[[], str | None], make: Callable[[], str]) -> str:
    try:
        return find() or make()
    except ApiException:
        if made_meanwhile := find():  # by another `submit`
            return made_meanwhile
        raise


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
