"""KFP's recurring runs, as the bodies of requests."""

from datetime import UTC, datetime

import yaml

from packtrain.progress import say
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.pod_spec import Object, without_empty
from packtrain_pipelines.kubeflow.pipelines import build, package
from packtrain_pipelines.submission.cron import Cron
from packtrain_pipelines.submission.platform import RunSpec, object_name

_SET_BY_THE_SERVER = ("recurring_run_id", "created_at", "updated_at", "status", "error", "namespace")


def schedule_body(run_spec: RunSpec, cron: Cron) -> Object:
    """All but its pipeline and its experiment, which gives the namespace: a standalone server refuses to be told."""
    return without_empty(
        display_name=object_name(run_spec.name),
        service_account=run_spec.cluster.service_account,
        trigger={"cron_schedule": {"cron": _kfp_cron(cron)}},
        mode="ENABLE",
        max_concurrency="1",
        no_catchup=True,
        runtime_config={"parameters": run_spec.params.escaped()},
    )


def posted_schedule(run_spec: RunSpec, cron: Cron) -> Object:
    """The body to post to /apis/v2beta1/recurringruns, with the pipeline in it."""
    general = build(
        RunSpec.general(run_spec.pipeline, run_spec.cluster), service_account=ignored_account(run_spec.cluster)
    )
    pipeline, platform = yaml.safe_load_all(package(general))
    return schedule_body(run_spec, cron) | {"pipeline_spec": {"pipeline_spec": pipeline, "platform_spec": platform}}


def ignored_account(cluster: Cluster) -> str:
    """The service account, if the server would start a schedule's runs under its default all the same."""
    return "" if cluster.kfp_is_at_least(17) else cluster.service_account or ""


def enabled_copy(schedule: Object) -> Object:
    """Of one that the server has, whether it names a pipeline version or holds its pipeline."""
    return {key: value for key, value in schedule.items() if key not in _SET_BY_THE_SERVER} | {"mode": "ENABLE"}


def _kfp_cron(cron: Cron) -> str:
    """KFP's cron has seconds first, and no time zone."""
    now = datetime.now(UTC)
    line = cron.in_utc(now)
    if cron.clocks_change(now):
        say(f"KFP keeps this as `{line}` in UTC: give the schedule again when the clocks change in {cron.zone}.")
    return f"0 {line}"
