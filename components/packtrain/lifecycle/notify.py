"""What the webhook is told. No notice holds sample text."""

from html import escape

from packtrain.runtime.summary import Summary
from packtrain.store.documents import FORMAT_VERSION
from packtrain.store.registry import Entry, Registry, RegistryState
from packtrain.tracking import webhook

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
        "rows_added": rows_added,
        "promoted": decision.get("promoted", False),
        "verdict": decision.get("verdict"),
        "reason": decision.get("reason"),
        "version": decision.get("version"),
        "uri": summary.output,
        "report": summary.report,
        **serving,
    }
    added = "" if rows_added is None else f"\nRows added: {rows_added:,}"
    _send("run", name, fields, f"{name or 'packtrain'}: {summary.outcome(name or '')}{added}")


def announce_move(registry: Registry, entry: Entry) -> None:
    state = registry.state()
    fields = {"version": entry.version, "uri": state.versions[entry.version].uri(registry.artifacts)}
    _send(entry.action, registry.name, fields | what_serves(registry), describe_move(registry.name, entry, state))


def what_serves(registry: Registry | None) -> dict[str, object]:
    """Describe the current version, since a run's own `uri` may be of a model that was refused."""
    state = registry.state() if registry else RegistryState()
    return {
        "current_version": state.current.version if state.current else None,
        "current_uri": state.current.uri(registry.artifacts) if state.current and registry else None,
        "held": state.held if registry else None,
    }


def describe_move(name: str, entry: Entry, state: RegistryState) -> str:
    gate = state.versions[entry.version].figures
    overruled = entry.action == "promote" and gate and not gate["passed"]
    warning = f" The gate did not pass it. {gate['reason']}" if overruled else ""
    return f"{name} {_MOVES[entry.action]} version {entry.version}.{warning}"


def _send(event: str, name: str | None, fields: dict[str, object], text: str) -> None:
    """Slack and its like show `text`, and would take a file named `<!channel>` for markup."""
    webhook.send(
        {"format_version": FORMAT_VERSION, "event": event, "name": name, **fields, "text": escape(text, False)}
    )
