"""What is known of a model that is, or could be, registered."""

from collections.abc import Container
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from packtrain.config.sections import Quantization, TemplateName
from packtrain.config.specs import SPECS
from packtrain.config.specs.sft import SFT
from packtrain.config.step_spec import Artifact
from packtrain.store.artifacts import Artifacts, Manifest
from packtrain.store.documents import Document
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.types import Metrics

ORIGIN_FILE = "origin.json"
REPORT = "report.html"  # in an evaluation


def baseline_title(version: int | None, steps: Container[str]) -> str:
    """Name what a run with these steps compares its model with."""
    return f"version {version}" if version else "the SFT model" if SFT.name in steps else "the base model"


class JudgeRecord(BaseModel):
    """All that it takes to ask a judge again, whatever the recipe has become."""

    title: str
    files: Manifest
    base: PinnedModel | None  # None: it is a ready classifier
    label: str | None
    template: TemplateName
    quantization: Quantization | None = None  # of `base`, as it was trained on

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.files.checksum, self.label


class Origin(Document):
    base: PinnedModel
    run: str | None = None  # None: `base` was imported as it is
    baseline: int | None = None  # the version that it was compared with
    judge: JudgeRecord | None = None
    recipe: dict[str, Any] = {}  # as it was then: a later release need not accept it
    data: list[dict[str, Any]] = []
    fingerprints: dict[str, str] = {}
    metrics: dict[str, Metrics] = {}

    @property
    def baseline_title(self) -> str:
        return baseline_title(self.baseline, self.fingerprints)


class Candidate(BaseModel):
    """It holds no URI of the store's, so that a store may be moved."""

    model: Manifest
    evaluation: Manifest | None  # None: it was imported
    origin: Origin

    @property
    def figures(self) -> Metrics:
        return self.evaluation.metrics if self.evaluation else {}

    def uri(self, artifacts: Artifacts) -> str:
        return str(artifacts.folder(self.model))

    def report(self, artifacts: Artifacts) -> str | None:
        return str(artifacts.folder(self.evaluation) / REPORT) if self.evaluation else None


class Version(Candidate):
    version: int
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


def is_available(version: Version, artifacts: Artifacts) -> bool:
    """Tell, without reading any weights, whether the model is stored or can be merged again."""
    steps = version.origin.fingerprints
    adapters = [
        artifacts.find(name, steps[name]) for name in steps.keys() & SPECS if SPECS[name].makes is Artifact.POLICY
    ]
    can_be_merged = bool(adapters) and all(found and artifacts.is_intact(found) for found in adapters)
    return artifacts.is_intact(version.model) or can_be_merged


def lost(version: int, what: str) -> str:
    return (
        f"Version {version} is missing or damaged, and cannot be made again: restore {what}, "
        "or put another in its place with `packtrain models rollback` or `import`."
    )
