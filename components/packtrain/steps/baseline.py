"""What a run needs of the model that it must beat."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from packtrain.data.dataset import Prompts
from packtrain.data.leakage import PROMPT_KEYS, TRAINED_KEYS, among
from packtrain.errors import BadInput
from packtrain.lifecycle.repair import fetch_model
from packtrain.runtime.context import Workspace
from packtrain.steps.base import as_native
from packtrain.store.documents import Damaged
from packtrain.types import Prompt


def baseline_model(work: Workspace) -> Path:
    current = work.plan.baseline
    if current is None:
        return work.fetch("merge-sft")
    stored = work.crew.once(lambda: fetch_model(current, work.plan.artifacts, work.scratch))
    return as_native(work, stored)  # it may be an import


def fair_prompts(work: Workspace, prepared: Path) -> tuple[list[Prompt], int, int]:
    """The first held-out prompts that neither model has trained on, how many are such, and how many are not."""
    folder, current = prepared / "evaluate-held-out", work.plan.baseline
    seen = among(folder / PROMPT_KEYS, prepared / TRAINED_KEYS)
    if current and current.evaluation:
        with needed_by_baseline(work, "list of the prompts that it trained on"):
            evaluation = work.plan.artifacts.fetch(current.evaluation, work.scratch, TRAINED_KEYS.__eq__)
        seen |= among(folder / PROMPT_KEYS, evaluation / TRAINED_KEYS)
    if seen.all():
        raise BadInput("This model or the current one trains on every prompt of the test set: add new prompts to it.")
    prompts, fair = Prompts(folder), np.flatnonzero(~seen)
    return [prompts[index] for index in fair[: work.recipe.evaluate.prompts].tolist()], len(fair), int(seen.sum())


@contextmanager
def needed_by_baseline(work: Workspace, what: str) -> Iterator[None]:
    """Running again would not rebuild it, as it would an input, and the gate is never passed without it."""
    assert work.plan.baseline
    try:
        yield
    except (Damaged, BadInput) as error:
        uri = work.plan.baseline.uri(work.plan.artifacts)
        again = f"packtrain models import {work.recipe.name} {uri} --forget-judge"
        raise Damaged(
            f"The current version's {what} cannot be read ({str(error).partition(': ')[0]}): "
            f"restore it, or do without it by `{again}`."
        ) from None
