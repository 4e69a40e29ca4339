"""Running one step of a plan: reuse its artifact, or make and publish it."""

import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel

from packtrain import process
from packtrain.config.step_spec import Step
from packtrain.errors import report_full_disk
from packtrain.plan.early_stop import reason_to_stop
from packtrain.plan.schema import Plan, as_read_by
from packtrain.progress import Slowdown, on_slowdowns
from packtrain.runtime import peak_memory
from packtrain.runtime.context import ProcessGroup, StepContext
from packtrain.runtime.slowdowns import StepSlowdowns
from packtrain.store.artifacts import Manifest
from packtrain.store.checkpoints import Checkpoints
from packtrain.store.documents import Damaged
from packtrain.store.versions import REPORT
from packtrain.tracking.client import tracking
from packtrain.tracking.spool import Log, RunInfo
from packtrain.training.hooks import Hooks
from packtrain.types import Metrics

REPORT_WITHOUT_SAMPLES = "report-without-samples.html"


class StepResult(BaseModel):
    uri: str
    reused: bool
    seconds: float = 0
    peak_memory: int | None = None  # bytes of the host's, in the process that did the work: of several, in rank 0
    peak_gpu_memory: int | None = None
    metrics: Metrics
    slowdowns: list[Slowdown] = []

    @classmethod
    def of_plan(cls, plan: Plan) -> "StepResult":
        return cls(uri=str(plan.folder), reused=False, metrics={"files": len(plan.data)})

    @classmethod
    def of_stop(cls, reason: str) -> "StepResult":
        """Stand in for a step after its run has stopped, with the decision in the form that `promote` gives it."""
        decision = {"promoted": False, "verdict": "refused", "reason": reason, "version": None, "uri": None}
        return cls(uri="", reused=False, metrics=decision)

    @property
    def is_stop(self) -> bool:
        return not self.uri


def numeric_metrics(metrics: Metrics) -> dict[str, int | float]:
    return {name: value for name, value in metrics.items() if type(value) in (int, float)}


def execute(plan: Plan, name: str) -> StepResult:
    return reuse(plan, name) or make(plan, name, ProcessGroup())


def reuse(plan: Plan, name: str) -> StepResult | None:
    """Give the step's result if that takes no work: it is stored, or the run has stopped."""
    step = plan.step(name)
    if reason := reason_to_stop(plan):
        stored = plan.reusable().get(name)
        return _deliver(plan, stored, reused=True) if stored else StepResult.of_stop(reason)
    inputs = _inputs(plan, step)
    found = plan.settled.get(name) or plan.artifacts.reusable(name, plan.fingerprints[name], inputs)
    return _deliver(plan, found, reused=True) if found else None


def _deliver(plan: Plan, manifest: Manifest, reused: bool) -> StepResult:
    if REPORT in manifest.files:
        (plan.folder / REPORT).write(plan.artifacts.read(manifest, REPORT))
    uri = str(plan.artifacts.folder(manifest))
    return StepResult(uri=uri, reused=reused, metrics=manifest.metrics, slowdowns=manifest.slowdowns)


def _inputs(plan: Plan, step: Step) -> dict[str, Manifest]:
    inputs = {}
    for name in step.needs:
        manifest = plan.settled.get(name) or plan.artifacts.find(name, plan.fingerprints[name])
        if manifest is None:
            raise Damaged(f"The store has no artifact from `{name}`: run again to rebuild it.")
        inputs[name] = manifest
    for name in inputs.keys() - plan.settled.keys():
        for source, manifest in as_read_by(plan.step(name), inputs).items():
            if inputs[name].inputs.get(source, manifest.checksum) != manifest.checksum:
                raise Damaged(f"Another run has rebuilt `{source}` since `{name}` was made from it: run again.")
    return as_read_by(step, inputs)


def make(plan: Plan, name: str, group: ProcessGroup) -> StepResult:
    step = plan.step(name)
    fingerprint = plan.fingerprints[name]
    inputs = group.on_rank0(lambda: _inputs(plan, step))
    slowdowns = StepSlowdowns(plan, name)
    checkpoints = Checkpoints(plan.artifacts, name, fingerprint, inputs, slowdowns.all)
    # Imported only now: torch takes seconds, and a step that is reused does not need it.
    run = process.import_step(step.run)
    with (
        tempfile.TemporaryDirectory(prefix="packtrain-") as scratch,
        report_full_disk(Path(scratch), plan.artifacts.store.local_path),
        _tracking(plan, step, Path(scratch), group) as log,
        on_slowdowns(slowdowns.report),
    ):
        hooks = Hooks(checkpoints, plan.recipe.checkpoint_every, log, starts_trained=plan.continues(step))
        ctx = StepContext(step, plan, inputs, Path(scratch), hooks, group)
        ctx.output.mkdir()
        metrics = run(ctx)

        def publish() -> StepResult:
            manifest = plan.artifacts.publish(name, fingerprint, inputs, ctx.output, metrics, checkpoints.slowdowns())
            checkpoints.clear()
            log({f"final/{key}": value for key, value in numeric_metrics(metrics).items()}, metrics.get("steps", 0))
            peaks = {"peak_memory": peak_memory.on_host(), "peak_gpu_memory": peak_memory.on_gpu()}
            return _deliver(plan, manifest, reused=False).model_copy(update=peaks)

        return group.on_rank0(publish)


def _tracking(plan: Plan, step: Step, scratch: Path, group: ProcessGroup) -> AbstractContextManager[Log]:
    settings = {key: value for key, value in plan.recipe.flat().items() if key != "data"}
    info = RunInfo(plan.recipe.name, plan.run, step.name, settings, str(plan.folder / "tensorboard" / step.name))
    return tracking(plan.recipe.trackers if step.pool == "gpu" and group.is_rank0 else (), info, scratch)
