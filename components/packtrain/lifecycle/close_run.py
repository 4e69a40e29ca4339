"""The end of a run, whichever back end ran it and however it went."""

from packtrain.config.step_spec import PREPARE
from packtrain.errors import Failure, as_failure
from packtrain.lifecycle.notify import announce_run, what_serves
from packtrain.plan.header import PlanHeader
from packtrain.plan.latest import Latest
from packtrain.progress import say
from packtrain.runtime.summary import Summary
from packtrain.store.location import Location
from packtrain.store.registry import Registry


def close_run(summary: Summary, store: Location | None, name: str | None, announce: bool = True) -> str | None:
    """Store and announce a summary, and give the model's name. The store may be what failed, so this only warns."""
    rows_added = None
    serving = what_serves(None)
    try:
        if store and summary.run:
            summary.save(store / "runs" / summary.run)
            if plan := PlanHeader.in_store(store, summary.run):
                name = plan.name
                rows_added = _count_rows(summary, plan, Latest(store, plan.name))
        if store and name:
            serving = what_serves(Registry(store, name))
    except (Failure, OSError) as error:
        say(f"Warning: the run was not closed in the store. {as_failure(error)}")
    if announce:
        announce_run(name, summary, rows_added, serving)
    return name


def _count_rows(summary: Summary, plan: PlanHeader, latest: Latest) -> int | None:
    """Count the rows added since the last whole run that succeeded, less those taken away."""
    if PREPARE.name not in summary.steps:
        return None
    rows: int = summary.steps[PREPARE.name].metrics["rows"]
    if summary.status == "succeeded" and plan.is_whole and plan.fingerprints.keys() <= summary.steps.keys():
        latest.note_finish(plan.run, rows)
    return rows - latest.rows_before(plan.run)
