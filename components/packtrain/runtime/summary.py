"""`summary.json`: how a run went, whichever back end ran it."""

from datetime import timedelta
from typing import ClassVar, Literal

from packtrain.config.specs.gate import PROMOTE
from packtrain.runtime.execute import StepResult, figures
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
    steps: dict[str, StepResult] = {}

    def find_report(self, run_folder: Location) -> None:
        self.report = str(run_folder / REPORT) if (run_folder / REPORT).is_file() else None

    def save(self, run_folder: Location) -> None:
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
    def output(self) -> str | None:
        """The URI of what the run made: a model, which may have been refused, or else its last step's files."""
        last = list(self.steps.values())[-1].uri if self.status == "succeeded" else None
        return self.decision.get("uri") or last

    def outcome(self, name: str) -> str:
        """Say in a few lines how the run ended."""
        if self.status != "succeeded":
            return f"The run {'failed' if self.status == 'failed' else 'was cancelled'}. {self.error}"
        last = list(self.steps)[-1]
        if decision := self.decision:
            verdict = f"Promoted {name} to version {decision['version']}" if decision["promoted"] else "Not promoted"
            lines = [f"{verdict}. {decision['reason']}", f"Model:  {decision['uri']}"]
        else:
            lines = [f"Output of {last}: {self.steps[last].uri}"]
        return "\n".join([*lines, f"Report: {self.report}"] if self.report else lines)


def describe(result: StepResult) -> str:
    numbers = figures(result.metrics)
    shown = [f"{name} {value:{',' if isinstance(value, int) else '.4g'}}" for name, value in numbers.items()]
    took = "reused" if result.reused else f"done in {timedelta(seconds=round(result.seconds))}"
    return f"{took}: {', '.join(shown)}" if shown else took
