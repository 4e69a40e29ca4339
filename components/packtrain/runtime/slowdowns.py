"""Carries a failed self-check from any rank to the webhook at once, and on to checkpoints, artifacts and the run's end.

Ranks meet in the run's folder, and not in a collective, since one may load a model that the others never need.
"""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from packtrain.errors import Failure
from packtrain.plan.schema import Plan
from packtrain.progress import Slowdown
from packtrain.store.documents import Document
from packtrain.store.location import Location
from packtrain.tracking import webhook

_FOLDER = "slowdowns"


class _Noted(Document):
    slowdown: Slowdown
    writer: str  # `create` takes a file of equal content for its own


class StepSlowdowns:
    """Nothing here fails a step, which may outlast an outage of the store."""

    def __init__(self, plan: Plan, step: str) -> None:
        self._plan = plan
        self._step = step
        self._own: dict[str, Slowdown] = {}

    def report(self, found: Sequence[Slowdown]) -> None:
        """Tell the webhook once of each path, whichever rank, model or attempt of this run fails first."""
        new = [replace(each, step=self._step, run=self._plan.run) for each in found if each.path not in self._own]
        self._own |= {each.path: each for each in new}
        if warnings := warnings_of(filter(self._claim, new), self._plan.run):
            unknown = dict.fromkeys(("version", "uri", "current_version", "current_uri", "held"))
            fields = {"run": self._plan.run, "step": self._step, "warnings": warnings, "targets": [], **unknown}
            text = "\n".join([f"{self._plan.name}: run {self._plan.run} goes on, but slowly.", *as_lines(warnings)])
            webhook.notify("warning", self._plan.name, fields, text)

    def all(self) -> list[Slowdown]:
        """Give every rank's so far."""
        noted = [each for each in noted_in(self._plan.folder) if each.step == self._step]
        return _latest([*self._own.values(), *noted])

    def _claim(self, slowdown: Slowdown) -> bool:
        with suppress(Failure, OSError):
            file = self._plan.folder / _FOLDER / f"{slowdown.step}.{slowdown.path}.json"
            return file.create(_Noted(slowdown=slowdown, writer=uuid.uuid4().hex).encode())
        return True


def warnings_up_to(plan: Plan, step: str) -> list[str]:
    """Describe the slowdowns of a step in progress, and of those that have ended, in this run or an earlier one."""
    ended = (plan.artifact(other.name) for other in plan.steps if other.name != step)
    stored = [each for manifest in ended if manifest for each in manifest.slowdowns]
    return warnings_of([*stored, *noted_in(plan.folder)], plan.run)


def noted_in(run_folder: Location) -> list[Slowdown]:
    with suppress(Failure, OSError):
        files = sorted((run_folder / _FOLDER).children(), key=str)
        return [noted.slowdown for file in files if (noted := _Noted.find(file))]
    return []


def warnings_of(slowdowns: Iterable[Slowdown], run: str | None) -> list[str]:
    return [_describe(each, run) for each in _latest(slowdowns)]


def as_lines(warnings: Iterable[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def _latest(slowdowns: Iterable[Slowdown]) -> list[Slowdown]:
    return list({(each.step, each.path): each for each in slowdowns}.values())


def _describe(slowdown: Slowdown, run: str | None) -> str:
    when = "was slowed in an earlier run" if slowdown.run != run else "is slowed"
    where = "" if slowdown.rank is None else f", first on rank {slowdown.rank}"
    skip = f" To accept the slower path, add `{slowdown.path}` to `PACKTRAIN_SKIP_PATHS`." if slowdown.may_skip else ""
    return (
        f"The step `{slowdown.step}` {when}: {slowdown.title} failed{where} ({slowdown.cause}). {slowdown.advice}{skip}"
    )
