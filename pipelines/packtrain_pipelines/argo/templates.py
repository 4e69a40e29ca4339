"""The graph as a WorkflowTemplate, a Workflow or a CronWorkflow. Each holds all its templates."""

from dataclasses import fields

from packtrain.config.step_spec import Artifact, Step
from packtrain.plan.graph import PLAN, steps_of
from packtrain.store.versions import REPORT
from packtrain_pipelines.argo.pods import (
    OUTPUTS,
    RESULT_PARAMETERS,
    exit_template,
    helpers_patch,
    output,
    pod,
    retry_strategy,
)
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.pod_spec import POD_SECURITY, Object, without_empty
from packtrain_pipelines.jobs.placement import CHECK_IMAGE, FINISH, Placement, image_checks, step_placement
from packtrain_pipelines.submission.cron import Cron
from packtrain_pipelines.submission.parameters import DESCRIPTIONS, ESCAPE_PREFIX, RunParameters
from packtrain_pipelines.submission.platform import RunSpec, object_name

GROUP = "argoproj.io"
VERSION = "v1alpha1"
KEPT_DAYS = 14  # a finished Workflow, with its pods' logs. Its summary and report stay in the store.

_RUN = "--run={{workflow.uid}}"
_PLAN_INPUT = {"parameters": [{"name": "plan"}]}
# Nothing tells a template which containers the controller adds. So `check-image` tries each layout in turn, and leaves
# the name of the helper that worked in an output of the Workflow.
_HELPER = "helper"
_HELPER_TO_TRY = "asInt(retries) % 2 == 0 ? 'wait' : 'supervisor'"
_RETRY_UNLESS_OVERDUE = {
    "limit": "5",
    "retryPolicy": "Always",
    "expression": "not (lastRetry.message contains 'deadline')",
}
_HELPER_FOUND = f"workflow.outputs.parameters.{_HELPER}"


def workflow_template(run_spec: RunSpec) -> Object:
    return _object("WorkflowTemplate", run_spec, _spec(run_spec), name=object_name(run_spec.name))


def workflow(run_spec: RunSpec) -> Object:
    return _object("Workflow", run_spec, _spec(run_spec), generateName=f"{object_name(run_spec.name)}-")


def cron_workflow(run_spec: RunSpec, cron: Cron) -> Object:
    spec = {
        "schedules": [str(cron)],
        "timezone": cron.zone.key,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 0,  # a time that was missed is not made up for
        "workflowSpec": _spec(run_spec),
    }
    return _object("CronWorkflow", run_spec, spec, name=object_name(run_spec.name))


def _object(kind: str, run_spec: RunSpec, spec: Object, **naming: str) -> Object:
    metadata = without_empty(
        **naming, namespace=run_spec.cluster.namespace, labels={"app.kubernetes.io/name": "packtrain"}
    )
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": metadata, "spec": spec}


def _spec(run_spec: RunSpec) -> Object:
    cluster = run_spec.cluster
    steps = steps_of(run_spec.pipeline)
    checks = image_checks(run_spec.pipeline, run_spec.cluster)
    values = run_spec.params.escaped() | {"image": cluster.image}
    parameters = [
        {"name": name, "description": description} | ({"value": values[name]} if name in values else {})
        for name, description in DESCRIPTIONS.items()
    ]
    templates = [
        _main(list(checks)),
        *(_check_image(name, placement, cluster) for name, placement in checks.items()),
        _plan(run_spec),
        _graph(steps),
        *(_step(step, run_spec) for step in steps),
        _exit(cluster),
        _finish(checks[CHECK_IMAGE], cluster),
    ]
    return without_empty(
        entrypoint="main",
        onExit="exit",
        arguments={"parameters": parameters},
        serviceAccountName=cluster.service_account or "packtrain",
        imagePullSecrets=[{"name": name} for name in cluster.pull_secrets],
        activeDeadlineSeconds=cluster.deadline_seconds,
        ttlStrategy={"secondsAfterCompletion": KEPT_DAYS * 86_400},
        securityContext=POD_SECURITY,
        templates=templates,
    )


def _main(checks: list[str]) -> Object:
    plan = f"{{{{tasks.{PLAN}.outputs.parameters.uri}}}}"
    tasks = [
        *({"name": name, "template": name} for name in checks),
        {"name": PLAN, "template": PLAN, "dependencies": checks},
        _task("train", (PLAN,), plan) | {"when": f"'{plan}' != ''"},
    ]
    return {"name": "main", "dag": {"tasks": tasks}}


def _check_image(name: str, placement: Placement, cluster: Cluster) -> Object:
    """Check an image. The helper's name passes through the container, so it stays empty if that never starts."""
    found = {"name": _HELPER, "valueFrom": {"path": f"{OUTPUTS}/{_HELPER}", "default": ""}, "globalName": _HELPER}
    arguments = [CHECK_IMAGE, f"--{_HELPER}={{{{= {_HELPER_TO_TRY} }}}}", f"--outputs={OUTPUTS}"]
    return {
        "name": name,
        "activeDeadlineSeconds": cluster.pull_seconds,
        "retryStrategy": _RETRY_UNLESS_OVERDUE,
        "podSpecPatch": helpers_patch(_HELPER_TO_TRY),
        **pod(arguments, placement, cluster),
        **({"outputs": {"parameters": [found]}} if name == CHECK_IMAGE else {}),
    }


def _graph(steps: list[Step]) -> Object:
    tasks = [_task(step.name, step.needs, "{{inputs.parameters.plan}}") for step in steps]
    return {"name": "train", "inputs": _PLAN_INPUT, "dag": {"tasks": tasks}}


def _task(name: str, needs: tuple[str, ...], plan: str) -> Object:
    arguments = {"parameters": [{"name": "plan", "value": plan}]}
    return without_empty(name=name, template=name, dependencies=list(needs), arguments=arguments)


def _plan(run_spec: RunSpec) -> Object:
    arguments = [*(_as_text(field.name) for field in fields(RunParameters)), f"--pipeline={run_spec.pipeline}", _RUN]
    return _working(PLAN, arguments, run_spec) | {"outputs": {"parameters": [output("uri")]}}


def _step(step: Step, run_spec: RunSpec) -> Object:
    outputs: Object = {"parameters": [output("uri"), output("metrics")]}
    if step.makes is Artifact.EVALUATION and run_spec.cluster.argo_artifacts:
        outputs["artifacts"] = [{"name": "report", "path": f"{OUTPUTS}/{REPORT}", "archive": {"none": {}}}]
    template = _working(step.name, ["--plan={{inputs.parameters.plan}}"], run_spec)
    return template | {"inputs": _PLAN_INPUT, "outputs": outputs}


def _working(name: str, arguments: list[str], run_spec: RunSpec) -> Object:
    fields = pod([name, *arguments, f"--outputs={OUTPUTS}"], step_placement(name, run_spec.cluster), run_spec.cluster)
    retried = retry_strategy(run_spec.cluster.retries)
    return {"name": name, "retryStrategy": retried, "podSpecPatch": helpers_patch(_HELPER_FOUND), **fields}


def _exit(cluster: Cluster) -> Object:
    """Run `finish`, unless the image never started: then it would only wait for that too."""
    never_started = (
        f"No pod of the run started: see `{CHECK_IMAGE}`. If the run was not stopped, the image was not pulled within "
        f"`pull_minutes` ({cluster.pull_minutes:g}), a Secret lacks a key, or the cluster refused the pod."
    )
    defaults = dict.fromkeys(RESULT_PARAMETERS, "") | {"status": "failed", "error": never_started}
    results = [
        {
            "name": name,
            "globalName": name,
            "valueFrom": {"parameter": f"{{{{steps.{FINISH}.outputs.parameters.{name}}}}}", "default": default},
        }
        for name, default in defaults.items()
    ]
    started = f"{{{{= (workflow?.outputs?.parameters?.{_HELPER} ?? '') != '' }}}}"
    finish = {"name": FINISH, "template": FINISH, "when": started}
    return {"name": "exit", "steps": [[finish]], "outputs": {"parameters": results}}


def _finish(placement: Placement, cluster: Cluster) -> Object:
    fields = {"podSpecPatch": helpers_patch(_HELPER_FOUND), **pod([], placement, cluster)}
    return {"name": FINISH} | exit_template([*map(_as_text, ("store", "recipe", "name")), _RUN], fields)


def _as_text(parameter: str) -> str:
    """Have the controller encode a parameter, so that neither it nor Kubernetes expands what was typed."""
    return f"--{parameter}={ESCAPE_PREFIX}{{{{=sprig.b64enc(workflow.parameters['{parameter}'])}}}}"
