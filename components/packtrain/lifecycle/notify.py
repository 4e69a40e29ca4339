"""The end of a run, and what the webhook is told of runs and of the registry. No notice holds sample text."""

from packtrain.config.specs import PREPARE
from packtrain.errors import Failure, as_failure
from packtrain.plan.header import Latest, PlanHeader
from packtrain.progress import say
from packtrain.runtime.run_status import Summary
from packtrain.store.location import Location
from packtrain.store.registry import Entry, Registry, RegistryState
from packtrain.tracking import webhook


def close_run(summary: Summary, store: Location | None, name: str | None, announce: bool = True) -> str | None:
    """Store and announce a summary, and give the model's name. The store may be what failed, so this only warns."""
    rows_added = None
    serving = what_serves(None)
    try:
        if store and summary.run:
            summary.save(store / "runs" / summary.run)
            if plan := PlanHeader.in_store(store, summary.run):
                name = plan.name
                rows_added = _count_rows(summary, plan, Latest(store, plan.name, plan.part))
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
    has_ended = summary.stopped_early or plan.fingerprints.keys() <= summary.steps.keys()
    if summary.status == "succeeded" and plan.is_complete and has_ended:
        latest.note_finish(plan.run, rows)
    return rows - latest.rows_before(plan.run)


_MOVES = {
    "promote": "was promoted by hand to",
    "import": "was imported as",
    "rollback": "was rolled back, and is held at",
    "release": "may be promoted again, and is at",
}


def announce_run(name: str | None, summary: Summary, rows_added: int | None, serving: dict[str, object]) -> None:
    decision = summary.decision
    fields = {
        "run": summary.run,
        "status": summary.status,
        "error": summary.error,
        "warnings": summary.warnings,
        "rows_added": rows_added,
        "promoted": decision.get("promoted", False),
        "verdict": decision.get("verdict"),
        "reason": decision.get("reason"),
        "version": decision.get("version"),
        "uri": summary.output,
        "report": summary.report,
        "targets": decision.get("targets", []),
        **serving,
    }
    added = "" if rows_added is None else f"\nRows added: {rows_added:,}"
    webhook.notify("run", name, fields, f"{name or 'packtrain'}: {summary.outcome(name or '')}{added}")


def announce_move(registry: Registry, entry: Entry, targets: list[dict[str, object]], problems: str | None) -> None:
    state = registry.state()
    fields = {"version": entry.version, "uri": state.versions[entry.version].uri(registry.artifacts)}
    text = describe_move(registry.name, entry, state) + (f" Warning: {problems}" if problems else "")
    webhook.notify(entry.action, registry.name, {**fields, "targets": targets, **what_serves(registry)}, text)


def what_serves(registry: Registry | None) -> dict[str, object]:
    """Describe the current version, since a run's own `uri` may be of a model that was refused."""
    state = registry.state() if registry else RegistryState()
    return {
        "current_version": state.current.version if state.current else None,
        "current_uri": state.current.uri(registry.artifacts) if state.current and registry else None,
        "held": state.held if registry else None,
    }


def describe_move(name: str, entry: Entry, state: RegistryState) -> str:
    gate = state.versions[entry.version].gate_metrics
    overruled = entry.action == "promote" and gate and not gate["passed"]
    warning = f" The gate did not pass it. {gate['reason']}" if overruled else ""
    return f"{name} {_MOVES[entry.action]} version {entry.version}.{warning}"
