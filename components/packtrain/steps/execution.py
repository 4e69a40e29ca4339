"""Running one step of a plan: reuse its artifact, or make and publish it."""

import importlib
import tempfile
from pathlib import Path

from pydantic import BaseModel

from packtrain.errors import Failure
from packtrain.steps.graph import Step
from packtrain.steps.plan import Plan
from packtrain.steps.workspace import Workspace
from packtrain.store.artifacts import Manifest
from packtrain.store.documents import Metrics

REPORT = "report.html"


class StepResult(BaseModel):
    uri: str
    reused: bool
    seconds: float = 0
    metrics: Metrics


def execute(plan: Plan, name: str) -> StepResult:
    return reuse(plan, name) or _deliver(plan, _make(plan, plan.step(name)), reused=False)


def reuse(plan: Plan, name: str) -> StepResult | None:
    inputs = _inputs(plan, plan.step(name))
    found = plan.settled.get(name) or plan.artifacts.reusable(name, plan.fingerprints[name], inputs)
    return _deliver(plan, found, reused=True) if found else None


def _deliver(plan: Plan, manifest: Manifest, reused: bool) -> StepResult:
    folder = plan.artifacts.folder(manifest)
    if REPORT in manifest.files:
        (plan.folder / REPORT).write((folder / REPORT).read())
    return StepResult(uri=str(folder), reused=reused, metrics=manifest.metrics)


def _inputs(plan: Plan, step: Step) -> dict[str, Manifest]:
    inputs = {}
    for name in step.needs:
        manifest = plan.settled.get(name) or plan.artifacts.find(name, plan.fingerprints[name])
        if manifest is None:
            raise Failure(f"The store has no artifact from `{name}`: run again to rebuild it.")
        inputs[name] = manifest
    return inputs


def _make(plan: Plan, step: Step) -> Manifest:
    inputs = _inputs(plan, step)
    # Imported only now: torch takes seconds, and a step that is reused does not need it.
    component = importlib.import_module(f"packtrain.steps.{step.component}")
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        work = Workspace(step.name, plan, inputs, Path(scratch))
        work.output.mkdir()
        metrics = component.run(work)
        return plan.artifacts.publish(step.name, plan.fingerprints[step.name], inputs, work.output, metrics)
