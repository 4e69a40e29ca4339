"""What `packtrain models list` says of a model."""

from typing import Any

from packtrain.plan.baseline import can_be_had
from packtrain.store.artifacts import Artifacts
from packtrain.store.registry import Registry, RegistryState
from packtrain.store.versions import Version


def as_fields(registry: Registry) -> dict[str, Any]:
    standing = registry.state()
    return {
        "name": registry.name,
        "current": standing.current.version if standing.current else None,
        "held": standing.held,
        "versions": [
            {
                **version.model_dump(mode="json", include={"version", "time"}),
                "uri": version.uri(registry.artifacts),
                "report": version.report(registry.artifacts),
                "state": _state(version, standing, registry.artifacts),
                "run": version.origin.run,
                **{key: version.figures.get(key) for key in ("passed", "win_rate", "earlier_judge_win_rate")},
                "baseline": version.origin.baseline,
                "card": str(registry.card(version.version)),
            }
            for version in standing.versions.values()
        ],
    }


def _state(version: Version, standing: RegistryState, artifacts: Artifacts) -> str:
    if version == standing.current:
        return "current"
    if not can_be_had(version, artifacts):
        return "pruned"
    if not standing.has_served(version):
        return "candidate"
    return "earlier" if version.version in standing.rollback_stack else "rolled-back"


def as_table(registry: Registry) -> str:
    standing = registry.state()
    lines = [registry.name + (", held by a rollback" if standing.held else "")]
    for version in standing.versions.values():
        state = _state(version, standing, registry.artifacts)
        lines.append(f"{version.version:>4}  {state:<11}  {version.time:%Y-%m-%d}  {_origin(version)}")
    if current := standing.current:
        lines += [f"Model:  {current.uri(registry.artifacts)}", f"Card:   {registry.card(current.version)}"]
    return "\n".join(lines)


def _origin(version: Version) -> str:
    origin, figures = version.origin, version.figures
    if not origin.run:
        return "imported"
    earlier = "" if (rate := figures.get("earlier_judge_win_rate")) is None else f" ({rate:.0%} under its judge)"
    refused = "" if figures["passed"] else "did not pass the gate: "
    return f"{refused}won {figures['win_rate']:.0%} against {origin.baseline_title}{earlier}, in run {origin.run}"
