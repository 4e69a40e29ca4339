"""How a run went: each step's status, as its pod leaves it in the store, and the summary of them all."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal

from pydantic import Field

from packtrain.config.specs import COMPARE, PROMOTE
from packtrain.errors import BadInput, Failure
from packtrain.plan.graph import PLAN
from packtrain.plan.header import PLAN_FILE, PlanHeader
from packtrain.runtime.execute import StepResult, numeric_metrics
from packtrain.runtime.slowdowns import as_lines, noted_in, warnings_of
from packtrain.store.documents import Document
from packtrain.store.location import Location
from packtrain.store.versions import REPORT
from packtrain.types import Metrics

SUMMARY_FILE = "summary.json"


class Summary(Document):
    sealed: ClassVar[bool] = False  # it is what `run --json` prints, and nothing is decided from it
    run: str | None = None
    status: Literal["succeeded", "failed", "cancelled"] = "failed"
    report: str | None = None
    error: str | None = None
    warnings: list[str] = []
    steps: dict[str, StepResult] = {}

    def add(self, step: str, result: StepResult) -> None:
        """Steps that a stop left undone are not listed. Its verdict is `promote`'s, even in a pipeline without that."""
        self.steps[PROMOTE.name if result.is_stop else step] = result
        if PROMOTE.name in self.steps:  # which stays the last
            self.steps[PROMOTE.name] = self.steps.pop(PROMOTE.name)

    @property
    def stopped_early(self) -> bool:
        return any(result.is_stop for result in self.steps.values())

    def find_report(self, run_folder: Location) -> None:
        self.report = str(run_folder / REPORT) if (run_folder / REPORT).is_file() else None

    def save(self, run_folder: Location) -> None:
        ended = [each for result in self.steps.values() for each in result.slowdowns]
        self.warnings = warnings_of([*ended, *noted_in(run_folder)], self.run)  # with those of a step that failed
        self.find_report(run_folder)
        (run_folder / SUMMARY_FILE).write(self.encode())

    def cancel(self) -> None:
        self.status = "cancelled"
        self.error = "Run it again to resume."

    @property
    def decision(self) -> Metrics:
        """What `promote` found, if the run came so far."""
        return self.steps[PROMOTE.name].metrics if PROMOTE.name in self.steps else {}

    @property
    def comparison(self) -> Metrics:
        return self.steps[COMPARE.name].metrics if COMPARE.name in self.steps else {}

    @property
    def output(self) -> str | None:
        """The URI of what the run made: a model, which may have been refused, or else its last step's files."""
        last = list(self.steps.values())[-1].uri if self.status == "succeeded" else None
        return self.decision.get("uri") or last or None

    def outcome(self, name: str) -> str:
        """Say in a few lines how the run ended."""
        return "\n".join([self._ending(name), *as_lines(self.warnings)])

    def _ending(self, name: str) -> str:
        if self.status != "succeeded":
            return f"The run {'failed' if self.status == 'failed' else 'was cancelled'}. {self.error}"
        last = list(self.steps)[-1]
        if decision := self.decision:
            verdict = f"Promoted {name} to version {decision['version']}" if decision["promoted"] else "Not promoted"
            lines = [f"{verdict}. {decision['reason']}"]
            lines += [f"Model:  {decision['uri']}"] if decision["uri"] else []
            reached = [each for each in decision.get("targets", ()) if each["version"] and not each["error"]]
            lines += [f"Target: {each['name']} has version {each['version']}" for each in reached]
        elif compared := self.comparison:
            lines = [f"{compared['verdict'].capitalize()}. {compared['reason']}"]
        else:
            lines = [f"Output of {last}: {self.steps[last].uri}"]
        return "\n".join([*lines, f"Report: {self.report}"] if self.report else lines)


def describe(result: StepResult) -> str:
    if result.is_stop:
        return "skipped, since the run has stopped"
    numbers = numeric_metrics(result.metrics)
    shown = [f"{name} {value:{',' if isinstance(value, int) else '.4g'}}" for name, value in numbers.items()]
    took = "reused" if result.reused else f"done in {timedelta(seconds=round(result.seconds))}"
    if peak := result.peak_gpu_memory or result.peak_memory:
        took += f" and {peak / 2**30:.1f} GiB" + (" of GPU memory" if result.peak_gpu_memory else "")
    return f"{took}: {', '.join(shown)}" if shown else took


_CLOSED_FILE = "closed"


class StepStatus(Document):
    """How a step's last attempt ended, or else what it is doing."""

    result: StepResult | None = None
    error: str | None = None
    bad_input: bool = False
    progress: str | None = None
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class RunStatus:
    run_folder: Location

    def note(self, step: str, outcome: StepResult | Failure) -> None:
        if isinstance(outcome, StepResult):
            status = StepStatus(result=outcome)
        else:
            status = StepStatus(error=str(outcome), bad_input=isinstance(outcome, BadInput))
        self._file(step).write(status.encode())

    def note_progress(self, step: str, progress: str) -> None:
        with suppress(Failure, OSError):  # only `--wait` reads it, and the workers may get by without the store
            self._file(step).write(StepStatus(progress=progress).encode())

    def status(self, step: str) -> StepStatus:
        return StepStatus.find(self._file(step)) or StepStatus()

    def reopen(self) -> None:
        """Mark the run as in progress, as it is again after a Retry: for `prune`, and for its next ending."""
        for name in (SUMMARY_FILE, _CLOSED_FILE):
            (self.run_folder / name).remove()

    def claim_closing(self) -> bool:
        """Give True to just one of the pods that see a run end, so that the webhook is told once."""
        return (self.run_folder / _CLOSED_FILE).create(uuid.uuid4().hex.encode())

    def summarize(self, only_started: bool = False, platforms_cause: str | None = None) -> Summary:
        """Gather the steps' statuses. With `only_started`, steps that a user's pipeline leaves out are no failure."""
        steps = PlanHeader.of_run(self.run_folder).fingerprints if (self.run_folder / PLAN_FILE).is_file() else {}
        statuses = {name: self.status(name) for name in (PLAN, *steps)}
        results = {name: status.result for name, status in statuses.items() if status.result}
        errors = [status.error for status in statuses.values() if status.error]
        unfinished = [name for name in statuses if name not in results]
        summary = Summary(run=self.run_folder.name)
        for name, result in results.items():
            summary.add(name, result)
        if not unfinished or (only_started and results and not errors):
            summary.status = "succeeded"
        else:
            silent = f"The step `{unfinished[0]}` did not finish: its pod was stopped or killed, or never started."
            summary.error = errors[0] if errors else platforms_cause or silent
        return summary

    def has_failed(self) -> bool:
        return any(status.error for status in self._statuses())

    def was_refused(self) -> bool:
        return any(status.bad_input for status in self._statuses())

    def _statuses(self) -> list[StepStatus]:
        return [self.status(file.name.removesuffix(".json")) for file in (self.run_folder / "steps").children()]

    def _file(self, step: str) -> Location:
        return self.run_folder / "steps" / f"{step}.json"
