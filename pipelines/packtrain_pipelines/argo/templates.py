"""The graph as a WorkflowTemplate, a Workflow or a CronWorkflow. Each holds all its templates."""

from dataclasses import fields

from packtrain.steps.graph import PLAN, Step, steps_of
from packtrain.store.versions import REPORT
from packtrain_pipelines.argo.pods import helpers_patch, pod, retry_strategy
from packtrain_pipelines.backends import Job, object_name
from packtrain_pipelines.cluster import SCRATCH
from packtrain_pipelines.cluster.pod_fields import POD_SECURITY, Object, without_empty
from packtrain_pipelines.cron import Cron
from packtrain_pipelines.form import DESCRIPTIONS, SHIELD, Form
from packtrain_pipelines.jobs.placement import exit_handler_placement, step_placement
from packtrain_pipelines.pod import FINISH

GROUP, VERSION = "argoproj.io", "v1alpha1"

_OUTPUTS = f"{SCRATCH}/outputs"
_RUN = "--run={{workflow.uid}}"
_PLAN_INPUT = {"parameters": [{"name": "plan"}]}


def workflow_template(job: Job) -> Object:
    return _object("WorkflowTemplate", job, _spec(job), name=object_name(job.name))


def workflow(job: Job) -> Object:
    return _object("Workflow", job, _spec(job), generateName=f"{object_name(job.name)}-")


def cron_workflow(job: Job, cron: Cron) -> Object:
    spec = {
        "schedules": [str(cron)],
        "timezone": cron.zone.key,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 0,  # a time that was missed is not made up for
        "workflowSpec": _spec(job),
    }
    return _object("CronWorkflow", job, spec, name=object_name(job.name))


def _object(kind: str, job: Job, spec: Object, **naming: str) -> Object:
    metadata = without_empty(**naming, namespace=job.cluster.namespace, labels={"app.kubernetes.io/name": "packtrain"})
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": metadata, "spec": spec}


def _spec(job: Job) -> Object:
    cluster, steps = job.cluster, steps_of(job.pipeline)
    has_claims = any(
        step_placement(name, cluster).pool.storage_class for name in (PLAN, *(each.name for each in steps))
    )
    values = job.form.to_send() | {"image": cluster.image}
    parameters = [
        {"name": name, "description": description} | ({"value": values[name]} if name in values else {})
        for name, description in DESCRIPTIONS.items()
    ]
    return without_empty(
        entrypoint="main",
        onExit=FINISH,
        arguments={"parameters": parameters},
        serviceAccountName=cluster.service_account or "packtrain",
        imagePullSecrets=[{"name": name} for name in cluster.pull_secrets],
        activeDeadlineSeconds=cluster.deadline_seconds,
        podGC={"strategy": "OnPodCompletion"} if has_claims else None,  # a claim lasts as long as its pod
        securityContext=POD_SECURITY,
        podSpecPatch=helpers_patch(),
        templates=[_main(), _graph(steps), _plan(job), *(_step(step, job) for step in steps), _finish(job)],
    )


def _main() -> Object:
    plan = f"{{{{tasks.{PLAN}.outputs.parameters.uri}}}}"
    later = _task("train", (PLAN,), plan) | {"when": f"'{plan}' != ''"}
    return {"name": "main", "dag": {"tasks": [{"name": PLAN, "template": PLAN}, later]}}


def _graph(steps: list[Step]) -> Object:
    tasks = [_task(step.name, step.needs, "{{inputs.parameters.plan}}") for step in steps]
    return {"name": "train", "inputs": _PLAN_INPUT, "dag": {"tasks": tasks}}


def _task(name: str, needs: tuple[str, ...], plan: str) -> Object:
    arguments = {"parameters": [{"name": "plan", "value": plan}]}
    return without_empty(name=name, template=name, dependencies=list(needs), arguments=arguments)


def _plan(job: Job) -> Object:
    arguments = [*(_as_text(field.name) for field in fields(Form)), f"--pipeline={job.pipeline}", _RUN]
    return _working(PLAN, arguments, job) | {"outputs": {"parameters": [_output("uri")]}}


def _step(step: Step, job: Job) -> Object:
    outputs: Object = {"parameters": [_output("uri"), _output("metrics")]}
    if step.component == "evaluate" and job.cluster.argo_artifacts:
        outputs["artifacts"] = [{"name": "report", "path": f"{_OUTPUTS}/{REPORT}", "archive": {"none": {}}}]
    template = _working(step.name, ["--plan={{inputs.parameters.plan}}"], job)
    return template | {"inputs": _PLAN_INPUT, "outputs": outputs}


def _working(name: str, arguments: list[str], job: Job) -> Object:
    fields = pod([name, *arguments, f"--outputs={_OUTPUTS}"], step_placement(name, job.cluster), job.cluster)
    return {"name": name, "retryStrategy": retry_strategy(job.cluster.retries), **fields}


def _finish(job: Job) -> Object:
    arguments = [FINISH, *map(_as_text, ("store", "recipe", "name")), _RUN]
    fields = pod(arguments, exit_handler_placement(job.cluster, job.cluster.pools.cpu.small), job.cluster)
    # The run's deadline does not bind an exit handler. A `timeout`, unlike a pod's deadline, counts time spent pending.
    return {"name": FINISH, "timeout": "30m", **fields}


def _as_text(parameter: str) -> str:
    """Encoded by the controller, so that neither it nor Kubernetes expands what was typed."""
    return f"--{parameter}={SHIELD}{{{{=sprig.b64enc(workflow.parameters['{parameter}'])}}}}"


def _output(name: str) -> Object:
    return {"name": name, "valueFrom": {"path": f"{_OUTPUTS}/{name}"}}
