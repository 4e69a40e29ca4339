"""Running one step of a plan: reuse its artifact, or make and publish it."""

import importlib
import tempfile
from pathlib import Path

from pydantic import BaseModel

from packtrain.errors import BadInput, Failure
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
    step = next((step for step in plan.steps if step.name == name), None)
    if step is None:
        raise BadInput(f"The plan has no step `{name}`: choose from {', '.join(plan.fingerprints)}.")
    inputs = {need: _input(plan, need) for need in step.needs}
    found = plan.artifacts.reusable(name, plan.fingerprints[name], inputs)
    manifest = found or _make(plan, step, inputs)
    folder = plan.artifacts.folder(manifest)
    if REPORT in manifest.files:
        (plan.folder / REPORT).write((folder / REPORT).read())
    return StepResult(uri=str(folder), reused=found is not None, metrics=manifest.metrics)


def _input(plan: Plan, name: str) -> Manifest:
    manifest = plan.artifacts.find(name, plan.fingerprints[name])
    if manifest is None:
        raise Failure(f"The store has no artifact from `{name}`: run again to rebuild it.")
    return manifest


def _make(plan: Plan, step: Step, inputs: dict[str, Manifest]) -> Manifest:
    # Imported only now: torch takes seconds, and a step that is reused does not need it.
    component = importlib.import_module(f"packtrain.steps.{step.component}")
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        work = Workspace(step.name, plan, inputs, Path(scratch))
        work.output.mkdir()
        metrics = component.run(work)
        return plan.artifacts.publish(step.name, plan.fingerprints[step.name], inputs, work.output, metrics)
