"""The pipelines, written once. `plan` reads them for fingerprints, and each back end for what to run."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from packtrain.config.recipe import Recipe
from packtrain.errors import BadInput


@dataclass(frozen=True)
class Step:
    name: str
    component: str  # the module in this package whose `run` does the work
    pool: Literal["cpu", "gpu"]
    needs: tuple[str, ...]  # the steps whose artifacts it reads
    reads: tuple[str, ...]  # what else decides its result: keys or sections of `fingerprints.facts`
    version: int = 1  # raise it when a change to the code changes the result
    own_split: bool = False  # of `prepare`, it reads only the splits of its own name, whatever the others hold


_TRAINING = ("lora", "precision", "quantization", "seed")
_OUTSIDE_REWARD = ("reward.model", "reward.label", "reward.function")

_PREPARE = Step("prepare", "prepare", "cpu", (), ("data", "stages", "model", "system", "template", "max_length"))
_SFT = (
    _PREPARE,
    Step("sft", "sft", "gpu", ("prepare",), ("sft", "model", "template", *_TRAINING), version=2, own_split=True),
    Step("merge-sft", "merge", "cpu", ("sft",), ("model", "system", "template")),
)
_JUDGE = Step("judge", "reward", "gpu", ("prepare",), ("judge",), version=2)


def _gated(trained: str, reported: tuple[str, ...], reads: tuple[str, ...] = ()) -> tuple[Step, ...]:
    """What follows a step that aligns the SFT model."""
    merged, sampling = f"merge-{trained}", (*reads, "evaluate.max_new_tokens", "evaluate.temperature")
    needs = ("prepare", "sft", "merge-sft", *reported, trained, merged)
    return (
        Step(merged, "merge", "cpu", ("merge-sft", trained), sampling),
        Step("evaluate", "evaluate", "gpu", needs, ("evaluate", "baseline", "name", *reads, "precision", "seed"), 2),
        # It acts on the registry as that is now, so it reads `run`, and is never reused by another.
        Step("promote", "promote", "cpu", (merged, "evaluate"), ("run",)),
    )


PLAN = "plan"  # comes first in every pipeline, and gives the others their plan
PIPELINES = {
    "stackllama": (
        *_SFT,
        Step("reward", "reward", "gpu", ("prepare", "merge-sft"), ("reward", *_TRAINING), version=2),
        _JUDGE,
        Step("ppo", "ppo", "gpu", ("prepare", "merge-sft", "reward"), ("ppo", *_OUTSIDE_REWARD, *_TRAINING), version=2),
        *_gated("ppo", ("reward", "judge"), reads=("ppo",)),
    ),
    "sft": _SFT,
    "dpo": (
        *_SFT,
        _JUDGE,
        Step("dpo", "dpo", "gpu", ("prepare", "merge-sft"), ("dpo", *_TRAINING)),
        *_gated("dpo", ("judge",)),
    ),
    "distill": (
        _PREPARE,
        Step("distill", "distill", "gpu", ("prepare",), ("distill", "model", *_TRAINING)),
        Step("merge-distill", "merge", "cpu", ("distill",), ("model", "system", "template")),
    ),
}
ADAPTERS = ("sft", "ppo", "dpo")  # the steps from whose results a registered model can be merged again


def steps_of(pipeline: str, until: str | None = None, without: Collection[str] = ()) -> list[Step]:
    """The steps after `plan`, each after those that it needs. With `until`, only that one and its needs."""
    kept = (step for step in PIPELINES[pipeline] if step.name not in without)
    steps = [replace(step, needs=tuple(name for name in step.needs if name not in without)) for step in kept]
    if until is None:
        return steps
    names = [PLAN, *(step.name for step in steps)]
    if until not in names:
        raise BadInput(f"The {pipeline} pipeline has no step `{until}`: choose from {', '.join(names)}.")
    wanted = {until}
    for step in reversed(steps):
        if step.name in wanted:
            wanted.update(step.needs)
    return [step for step in steps if step.name in wanted]


def steps_for(recipe: Recipe, until: str | None = None) -> list[Step]:
    """Without those that it has no need of. A compiled pipeline has them all the same, and they return at once."""
    unneeded = {"sft": recipe.sft.skip, "reward": not recipe.reward.is_trained}
    return steps_of(recipe.pipeline, until, [name for name, drops_out in unneeded.items() if drops_out])
