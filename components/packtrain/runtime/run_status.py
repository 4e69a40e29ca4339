"""What each pod of a run leaves in the store, since no one process sees a whole run on a cluster."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from packtrain.errors import BadInput, Failure
from packtrain.plan.graph import PLAN
from packtrain.plan.header import PLAN_FILE, PlanHeader
from packtrain.runtime.execute import StepResult
from packtrain.runtime.summary import SUMMARY_FILE, Summary
from packtrain.store.documents import Document
from packtrain.store.location import Location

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
        summary = Summary(run=self.run_folder.name, steps=results)
        if not unfinished or (only_started and results and not errors):
            summary.status = "succeeded"
        else:
            silent = f"The step `{unfinished[0]}` did not finish: its pod was stopped or killed, or never started."
            summary.error = errors[0] if errors else platforms_cause or silent
        return summary

    def was_refused(self) -> bool:
        files = (self.run_folder / "steps").children()
        return any(self.status(file.name.removesuffix(".json")).bad_input for file in files)

    def _file(self, step: str) -> Location:
        return self.run_folder / "steps" / f"{step}.json"
