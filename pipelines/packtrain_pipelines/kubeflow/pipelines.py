"""The graph as a KFP pipeline."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

from kfp import compiler, dsl, kubernetes

from packtrain.steps.graph import PLAN, steps_of
from packtrain_pipelines.backends import Job, object_name
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.form import DESCRIPTIONS
from packtrain_pipelines.jobs.placement import exit_handler_placement, step_placement
from packtrain_pipelines.kubeflow import components
from packtrain_pipelines.kubeflow.placement import place_step


def general_pipeline(pipeline: str) -> Any:
    return build(Job.general(pipeline, Cluster()))


def build(job: Job) -> Any:
    """The job's values are the form's defaults."""
    cluster, defaults = job.cluster, job.form.to_send() | {"image": job.cluster.image}

    def run(*parameters: Any) -> None:
        _add_tasks(job.pipeline, cluster, dict(zip(DESCRIPTIONS, parameters, strict=True)))

    # KFP reads a pipeline's form from its function's signature and docstring.
    keyword, required = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    form = [
        inspect.Parameter(name, keyword, default=defaults.get(name, required), annotation=str) for name in DESCRIPTIONS
    ]
    run.__signature__ = inspect.Signature(form)  # type: ignore[attr-defined]
    described = "".join(f"    {name}: {description}\n" for name, description in DESCRIPTIONS.items())
    run.__doc__ = (
        f"Train with packtrain: {', '.join(step.name for step in steps_of(job.pipeline))}.\n\nArgs:\n{described}"
    )
    config = (
        dsl.PipelineConfig(active_deadline_seconds=cluster.deadline_seconds) if cluster.kfp_is_at_least(17) else None
    )
    return dsl.pipeline(run, name=object_name(job.name), pipeline_config=config)


def package(compilable: Any) -> str:
    """A pipeline's or a component's YAML."""
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        file = Path(scratch) / "package.yaml"
        compiler.Compiler().compile(compilable, str(file))
        return file.read_text()


def _add_tasks(pipeline: str, cluster: Cluster, form: dict[str, Any]) -> None:
    image, run = form.pop("image"), dsl.PIPELINE_JOB_ID_PLACEHOLDER
    finish = components.finish(store=form["store"], run=run, recipe=form["recipe"], name=form["name"])
    # The run's deadline does not bind an exit handler, so this one must not stay pending for what held the steps up:
    # it has no selector, and a deadline of its own for an image that cannot be pulled.
    anywhere = cluster.pools.cpu.small.model_copy(update={"selector": {}})
    place_step(finish, exit_handler_placement(cluster, anywhere), cluster, image)
    kubernetes.set_timeout(finish, 1800)
    with dsl.ExitHandler(finish, name="run"):
        plan = components.plan(**form, run=run, pipeline=pipeline)
        place_step(plan, step_placement(PLAN, cluster), cluster, image)
        with dsl.If(plan.output != "", name="train"):
            _add_steps(pipeline, cluster, plan.output, image)


def _add_steps(pipeline: str, cluster: Cluster, plan: Any, image: Any) -> None:
    tasks: dict[str, dsl.PipelineTask] = {}
    for step in steps_of(pipeline):
        component = getattr(components, step.component)
        task = component(plan=plan, **({"step": step.name} if "step" in component.component_spec.inputs else {}))
        tasks[step.name] = task.set_display_name(step.name).after(*(tasks[name] for name in step.needs))
        place_step(task, step_placement(step.name, cluster), cluster, image)
