"""The `plan` step: pin what can change, refuse bad input, and work out every fingerprint."""

from dataclasses import replace

from packtrain.config.loading import dump_recipe
from packtrain.config.recipe import Recipe, Source
from packtrain.data.files.resolve import content_id, find_files
from packtrain.data.formats import check_formats
from packtrain.data.source import make_reader
from packtrain.data.splits import stages_named
from packtrain.plan import validate
from packtrain.plan.fingerprints import facts_to_store, fingerprints_of
from packtrain.plan.graph import steps_for
from packtrain.plan.header import PLAN_FILE, RECIPE_FILE
from packtrain.plan.latest import Latest
from packtrain.plan.schema import PinnedFile, Plan, new_run_name
from packtrain.rewards.function import checksum
from packtrain.store.artifacts import Manifest
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.store.location import Location
from packtrain.store.registry import Registry, RegistryState


def make_plan(recipe: Recipe, store: Location, until: str | None = None, run: str | None = None) -> Plan:
    """Reads the store, and writes nothing."""
    steps_for(recipe, until)  # an unknown step is refused before any file is read
    check_formats(recipe.data)
    validate.check_store(store)
    names = {step.name for step in steps_for(recipe)}
    function = recipe.reward.function if "ppo" in names else None
    files = [_pin_source(source, number) for number, source in enumerate(recipe.data)]
    state = Registry(store, recipe.name).state()
    plan = Plan(
        run=run or new_run_name(),
        store=str(store),
        recipe=recipe,
        until=until,
        data=_in_order(files, recipe),
        model=PinnedModel.pin(recipe.model),
        classifier=_pin(recipe.judge.model) if "judge" in names else None,
        reward_model=_pin(recipe.reward.model) if "ppo" in names else None,
        reward_function=checksum(function, recipe.reward.timeout) if function else None,
        teacher=_pin(recipe.distill.teacher) if "distill" in names else None,
        baseline=state.current,
    )
    validate.check_plan(plan)
    plan.fingerprints = fingerprints_of(plan)
    plan.facts = facts_to_store(plan)
    stored = plan.reusable()
    if "prepare" in stored:
        validate.check_splits(plan, stored["prepare"].metrics["splits"])
    if plan.candidate in stored:
        _settle_evaluation(plan, state, stored[plan.candidate])
    return plan


def save_plan(plan: Plan) -> None:
    if not plan.folder.is_local:
        validate.check_create_only(plan.folder)
        (plan.folder / PLAN_FILE).write(plan.encode())  # so that `prune` leaves the copies alone from now on
        for pinned in plan.models:  # the steps may run on other machines
            pinned.copy_to(plan.artifacts)
    model = f"{plan.model.source}@{plan.model.revision}" if plan.model.revision else plan.model.source
    (plan.folder / PLAN_FILE).write(plan.encode())  # first: `prune` takes a recipe with no plan for damage
    (plan.folder / RECIPE_FILE).write(dump_recipe(replace(plan.recipe, model=model)))
    Latest(Location.of(plan.store), plan.recipe.name).note_start(plan.run)


def _pin(model: str | None) -> PinnedModel | None:
    return PinnedModel.pin(model) if model else None


def _pin_source(source: Source, number: int) -> list[PinnedFile]:
    pinned, use = [], stages_named(source.use or ())
    for position, file in enumerate(find_files(source.uri, source.split, source.subset)):
        format = make_reader(file, source).format
        validate.check_use(file, use, format)
        uses = sorted(use or format.feeds)
        pinned.append(
            PinnedFile(
                uri=str(file), sha256=content_id(file), uses=uses, format=format.name, source=number, position=position
            )
        )
    validate.check_min_score(source, {file.format for file in pinned})
    return pinned


def _in_order(sources: list[list[PinnedFile]], recipe: Recipe) -> list[PinnedFile]:
    """By content, so that names and order do not count. Files that share a limit stay as they are."""
    runs = [[file] for files in sources for file in files if not recipe.data[file.source].limit]
    runs += [files for files, source in zip(sources, recipe.data, strict=True) if source.limit]
    return [file for run in sorted(runs, key=lambda run: (run[0].sha256, run[0].uses)) for file in run]


def _settle_evaluation(plan: Plan, state: RegistryState, candidate: Manifest) -> None:
    """A model that is current would only tie with itself, and one that was rolled back has had its turn."""
    version = state.find(candidate)
    if not (version and version.evaluation and state.has_served(version) and "evaluate" in plan.fingerprints):
        return
    published = plan.artifacts.find("evaluate", version.evaluation.fingerprint)
    if published and plan.artifacts.is_intact(published):
        plan.settled["evaluate"] = published
