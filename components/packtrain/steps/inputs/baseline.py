"""What a run needs of the model that it must beat. `prepare` reads this too, so it imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from packtrain.config.specs import EVALUATE, MERGE_SFT
from packtrain.data.dataset import Prompts
from packtrain.data.leakage import PROMPT_KEYS, TRAINED_KEYS, among
from packtrain.errors import BadInput
from packtrain.lifecycle.repair import fetch_model
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.models import as_native
from packtrain.store.documents import Damaged
from packtrain.types import Prompt


def baseline_model(ctx: StepContext) -> Path:
    current = ctx.plan.baseline
    if current is None:
        return ctx.fetch(MERGE_SFT)
    stored = ctx.group.once_per_node(lambda: fetch_model(current, ctx.plan.artifacts, ctx.scratch))
    return as_native(ctx, stored)  # it may be an import


def unseen_prompts(ctx: StepContext, prepared: Path) -> tuple[list[Prompt], int, int]:
    """Give the first held-out prompts that neither model has trained on, how many are such, and how many are not."""
    folder = prepared / "evaluate-held-out"
    current = ctx.plan.baseline
    seen = among(folder / PROMPT_KEYS, prepared / TRAINED_KEYS)
    if current and current.evaluation:
        with needed_by_baseline(ctx, "list of the prompts that it trained on"):
            evaluation = ctx.plan.artifacts.fetch(current.evaluation, ctx.scratch, TRAINED_KEYS.__eq__)
        seen |= among(folder / PROMPT_KEYS, evaluation / TRAINED_KEYS)
    if seen.all():
        raise BadInput("This model or the current one trains on every prompt of the test set: add new prompts to it.")
    prompts = Prompts(folder)
    fair = np.flatnonzero(~seen)
    return [prompts[index] for index in fair[: ctx.recipe[EVALUATE].prompts].tolist()], len(fair), int(seen.sum())


@contextmanager
def needed_by_baseline(ctx: StepContext, what: str) -> Iterator[None]:
    """Explain the loss of a file that no run would rebuild, and without which the gate is never passed."""
    assert ctx.plan.baseline
    try:
        yield
    except (Damaged, BadInput) as error:
        uri = ctx.plan.baseline.uri(ctx.plan.artifacts)
        again = f"packtrain models import {ctx.recipe.name} {uri} --forget-judge"
        raise Damaged(
            f"The current version's {what} cannot be read ({str(error).partition(': ')[0]}): "
            f"restore it, or do without it by `{again}`."
        ) from None
