"""The plan: everything that a run's steps need to know, fixed before any of them starts."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic import BaseModel, computed_field

from packtrain.config.recipe import SAME_DATA_AS, Recipe, Stage
from packtrain.data.formats import get_format
from packtrain.errors import BadInput
from packtrain.plan.graph import Step, steps_for
from packtrain.plan.header import StoredRun
from packtrain.store.artifacts import Manifest
from packtrain.store.documents import digest
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.store.location import Location
from packtrain.store.registry import Registry
from packtrain.store.versions import baseline_title

_STAGES: tuple[Stage, ...] = ("sft", "reward", "judge", "ppo", "evaluate")
_HOW_TO_READ = ("columns", "group", "weight", "limit", "min_score")


def new_run_name() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def as_read_by(step: Step, artifacts: Mapping[str, Manifest]) -> dict[str, Manifest]:
    """Those that it needs, each with the files that count for it."""
    inputs = {name: artifacts[name] for name in step.needs if name in artifacts}
    if step.own_split and (prepared := inputs.get("prepare")):
        files = {path: file for path, file in prepared.files.items() if path.startswith(step.name)}
        inputs["prepare"] = prepared.model_copy(update={"files": files})
    return inputs


class PinnedFile(BaseModel):
    uri: str
    sha256: str
    uses: list[Stage]
    format: str
    source: int  # its place in the recipe's `data`
    position: int  # among that source's files


class Plan(StoredRun):
    """Reading one validates its recipe, so only what runs a step does. All else reads its `PlanHeader`."""

    recipe: Recipe
    until: str | None
    model: PinnedModel
    classifier: PinnedModel | None  # None: the judge is trained
    reward_model: PinnedModel | None = None  # a ready classifier
    reward_function: str | None = None  # the checksum of its module
    teacher: PinnedModel | None = None
    data: list[PinnedFile]

    @property
    def steps(self) -> list[Step]:
        return steps_for(self.recipe, self.until)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def name(self) -> str:
        return self.recipe.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_whole(self) -> bool:
        return self.steps == steps_for(self.recipe)

    @property
    def stages(self) -> list[Stage]:
        """Those that get a share of the data, whether or not this run goes as far as them."""
        return self.stages_of(steps_for(self.recipe))

    def stages_of(self, steps: list[Step]) -> list[Stage]:
        names = {SAME_DATA_AS.get(step.name, step.name) for step in steps} - {"judge" if self.classifier else ""}
        return [stage for stage in _STAGES if stage in names]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def models(self) -> list[PinnedModel]:
        return [model for model in (self.model, self.classifier, self.reward_model, self.teacher) if model]

    @property
    def candidate(self) -> str:
        """The step that makes the model which the pipeline is for."""
        return [step.name for step in steps_for(self.recipe) if step.component == "merge"][-1]

    @property
    def baseline_title(self) -> str:
        return baseline_title(self.baseline.version if self.baseline else None, self.fingerprints)

    @property
    def registry(self) -> Registry:
        return Registry(Location.of(self.store), self.recipe.name)

    def data_facts(self) -> list[list[object]]:
        """What decides each file's part in the result. Names and order do not, except where a `limit` makes them."""
        checksums = defaultdict(list)
        for file in self.data:
            checksums[file.source].append(file.sha256)
        contents = {source: digest(sorted(each)) for source, each in checksums.items()}
        return [self._facts_of(file, contents[file.source]) for file in self.data]

    def _facts_of(self, file: PinnedFile, its_sources_content: str) -> list[object]:
        source = self.recipe.data[file.source]
        settings = {key: value for key in _HOW_TO_READ if (value := getattr(source, key)) is not None}
        if get_format(file.format).has_scores and source.min_score is None:  # the mean of all its files stands in
            settings["files"] = its_sources_content
        return [file.sha256, file.uses, file.format, settings, file.position if source.limit else 0]

    def step(self, name: str) -> Step:
        for step in self.steps:
            if step.name == name:
                return step
        raise BadInput(f"The plan has no step `{name}`: choose from {', '.join(self.fingerprints)}.")

    def reusable(self) -> dict[str, Manifest]:
        """The artifacts that are in the store already, with all that they were made from."""
        found = dict(self.settled)
        for step in self.steps:
            if step.name not in found and (manifest := self._reusable(step, found)):
                found[step.name] = manifest
        return found

    def _reusable(self, step: Step, found: Mapping[str, Manifest]) -> Manifest | None:
        if all(name in found for name in step.needs):
            return self.artifacts.reusable(step.name, self.fingerprints[step.name], as_read_by(step, found))
        # Its splits will come out the same, and `execute` makes sure of that.
        manifest = self.artifacts.find(step.name, self.fingerprints[step.name]) if step.own_split else None
        return manifest if manifest and self.artifacts.is_intact(manifest) else None
