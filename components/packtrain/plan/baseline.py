"""Whether a registered version's files can still be had, since a run needs them for its baseline."""

from packtrain.config.step_spec import Artifact
from packtrain.plan.graph import makes
from packtrain.store.artifacts import Artifacts
from packtrain.store.versions import Version


def is_available(version: Version, artifacts: Artifacts) -> bool:
    """Tell, without reading any weights, whether the model is stored or can be merged again."""
    adapters = [
        artifacts.find(*home) for home in version.origin.fingerprints.items() if makes(home[0], Artifact.POLICY)
    ]
    can_be_merged = bool(adapters) and all(found and artifacts.is_intact(found) for found in adapters)
    return artifacts.is_intact(version.model) or can_be_merged


def lost(version: int, what: str) -> str:
    return (
        f"Version {version} is missing or damaged, and cannot be made again: restore {what}, "
        "or put another in its place with `packtrain models rollback` or `import`."
    )
