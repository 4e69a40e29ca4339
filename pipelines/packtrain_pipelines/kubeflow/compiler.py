"""Compiles the graph to a KFP pipeline."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from packtrain.config.specs import PROMOTE
from packtrain.config.step_spec import Step
from packtrain.plan.graph import PLAN, steps_of
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.jobs.placement import CHECK_IMAGE, image_checks, step_placement
from packtrain_pipelines.kubeflow import components
from packtrain_pipelines.kubeflow.placement import configure_packtrain_task
from packtrain_pipelines.submission.parameters import DESCRIPTIONS
from packtrain_pipelines.submission.platform import RunSpec, object_name

# A run that refuses its model succeeds, so these tasks' names are what shows the verdict in the graph.
_VERDICT = "inputs.parameter_values['verdict']"
_VERDICT_TASKS = {
    "promoted": f"{_VERDICT} == 'promoted'",
    "not-promoted": f"{_VERDICT} != 'promoted' && {_VERDICT} != ''",
}


def general_pipeline(pipeline: str) -> Any:
    return build(RunSpec.general(pipeline, Cluster()))


def build(run_spec: RunSpec, with_deadline: bool = False, service_account: str = "") -> Any:
    """Build the pipeline, with the run's parameters as its defaults.

    `with_deadline` is only for a server that is known to be 2.17 or later: an older one would drop the whole platform
    document without a word. `service_account` is for a schedule whose server would ignore it.
    """
    cluster = run_spec.cluster
    defaults = run_spec.params.escaped() | {"image": run_spec.cluster.image}

    def run(*parameters: Any) -> None:
        _add_tasks(run_spec.pipeline, cluster, dict(zip(DESCRIPTIONS, parameters, strict=True)), service_account)

    # KFP reads a pipeline's form from its function's signature and docstring.
    keyword = inspect.Parameter.KEYWORD_ONLY
    required = inspect.Parameter.empty
    form = [
        inspect.Parameter(name, keyword, default=defaults.get(name, required), annotation=str) for name in DESCRIPTIONS
    ]
    run.__signature__ = inspect.Signature(form)  # type: ignore[attr-defined]
    described = "".join(f"    {name}: {description}\n" for name, description in DESCRIPTIONS.items())
    run.__doc__ = (
        f"Train with packtrain: {', '.join(step.name for step in steps_of(run_spec.pipeline))}.\n\nArgs:\n{described}"
    )
    config = dsl.PipelineConfig(active_deadline_seconds=cluster.deadline_seconds) if with_deadline else None
    pipeline = dsl.pipeline(run, name=object_name(run_spec.name), pipeline_config=config)
    for name, task in pipeline.pipeline_spec.root.dag.tasks.items():
        if name in _VERDICT_TASKS:  # a `dsl.If` would hide the task in a box
            task.trigger_policy.condition = _VERDICT_TASKS[name]
    return pipeline


def package(compilable: Any) -> str:
    """Compile a pipeline or a component to YAML."""
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        file = Path(scratch) / "package.yaml"
        compiler.Compiler().compile(compilable, str(file))
        return file.read_text()


def _add_tasks(pipeline: str, cluster: Cluster, form: dict[str, Any], service_account: str) -> None:
    """Add a flat graph with only the edges that give the order, since the UI draws each box and each edge."""
    image = form.pop("image")
    checks = image_checks(pipeline, cluster)
    account = {"service_account": service_account} if service_account else {}
    started = [components.named(components.check_image, name)(**account) for name in checks]
    for task, placement in zip(started, checks.values(), strict=True):
        configure_packtrain_task(task, placement, cluster, image)

    plan = components.plan(**form, run=dsl.PIPELINE_JOB_ID_PLACEHOLDER, pipeline=pipeline, skip_unchanged=False)
    configure_packtrain_task(plan.after(*started), step_placement(PLAN, cluster), cluster, image)
    tasks = _add_steps(steps_of(pipeline), cluster, plan.output, image)
    for name in _VERDICT_TASKS if PROMOTE.name in tasks else ():
        decision = {key: tasks[PROMOTE.name].outputs[key] for key in ("verdict", "reason")}
        configure_packtrain_task(
            components.named(components.show_verdict, name)(**decision), checks[CHECK_IMAGE], cluster, image
        )


def _add_steps(steps: list[Step], cluster: Cluster, plan: Any, image: Any) -> dict[str, dsl.PipelineTask]:
    tasks: dict[str, dsl.PipelineTask] = {}
    for step in steps:
        before = [tasks[name] for name in _direct_needs(step, steps)]
        component = components.named(getattr(components, components.component_name(step)), step.name)
        which = {"step": step.name} if "step" in component.component_spec.inputs else {}
        tasks[step.name] = component(plan=before[0].outputs["plan"] if before else plan, **which).after(*before[1:])
        configure_packtrain_task(tasks[step.name], step_placement(step.name, cluster), cluster, image)
    return tasks


def _direct_needs(step: Step, steps: list[Step]) -> list[str]:
    """Leave out those that another of its needs comes after."""
    earlier: dict[str, set[str]] = {}
    for each in steps:
        earlier[each.name] = set(each.needs).union(*(earlier[name] for name in each.needs))
    return [name for name in step.needs if not any(name in earlier[other] for other in step.needs)]
