"""The model that a run must beat, and the comparison of the new model's answers with its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from packtrain.config.specs.gate import EVALUATE
from packtrain.config.specs.ppo import PPO
from packtrain.config.specs.sft import MERGE_SFT
from packtrain.data.dataset import Prompts
from packtrain.data.leakage import PROMPT_KEYS, TRAINED_KEYS, among
from packtrain.data.tokenize.chat_template import Template, load_tokenizer
from packtrain.errors import BadInput
from packtrain.evaluation.generate import GenerationOptions, answer_prompts, best_of_each, quantization_to_fit
from packtrain.evaluation.metrics import Answer, BestOf, Comparison, Side
from packtrain.lifecycle.repair import fetch_copy, fetch_model
from packtrain.models.backbone import Backbone
from packtrain.models.classifier import Classifier
from packtrain.models.heads import Scorer
from packtrain.rewards.scoring import over_ranks, score_all
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.models import as_native
from packtrain.steps.inputs.rewards import reward_of
from packtrain.store.documents import Damaged
from packtrain.store.versions import JudgeRecord
from packtrain.training.methods.reward_model import Reward, TrainedReward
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


def compare(
    ctx: StepContext, prompts: Sequence[Prompt], judge: JudgeRecord
) -> tuple[Comparison, Comparison | None, BestOf | None]:
    """Compare under this run's judge, and under the baseline's if that is another. One model is in memory at a time."""
    recipe = ctx.recipe
    candidate = ctx.fetch(ctx.plan.candidate)
    baseline = baseline_model(ctx)
    template = Template.load(candidate)
    prompts = [template.fit(prompt, recipe.max_prompt_tokens) for prompt in prompts]
    # An imported model may have no template of its own.
    its_template = "auto" if load_tokenizer(baseline).chat_template or recipe.template == "chat" else recipe.template
    quantization = quantization_to_fit([candidate, baseline], recipe.precision, recipe.quantization)
    generation = GenerationOptions(recipe.sampling, recipe.precision, recipe.seed, quantization)
    answers = [
        answer_prompts(candidate, prompts, generation),
        answer_prompts(baseline, prompts, generation, its_template),
    ]
    sides = answers + _best_of(ctx, prompts, generation)
    new, old, *sampled = _judged(_load_judge(ctx, judge), prompts, sides)
    best_of = BestOf.of(recipe[EVALUATE].best_of or 1, prompts, new, *sampled) if sampled else None
    earlier = ctx.plan.baseline.origin.judge if ctx.plan.baseline else None
    if earlier is None or earlier.identity == judge.identity:
        return Comparison(prompts, new, old), None, best_of
    with needed_by_baseline(ctx, "judge"):
        loaded = _load_judge(ctx, earlier)
    return Comparison(prompts, new, old), Comparison(prompts, *_judged(loaded, prompts, answers)), best_of


def _best_of(ctx: StepContext, prompts: Sequence[Prompt], generation: GenerationOptions) -> list[list[Answer]]:
    """Sample the SFT model's first answer to each prompt, and its best of several."""
    if not (count := ctx.recipe[EVALUATE].best_of):
        return []
    answers = answer_prompts(ctx.fetch(MERGE_SFT), prompts, replace(generation, copies=count))
    return [answers[::count], best_of_each(prompts, answers, reward_of(ctx), ctx.recipe[PPO].unfinished_penalty)]


def _judged(judge: Reward, prompts: Sequence[Prompt], answers: Sequence[Sequence[Answer]]) -> list[Side]:
    return [Side(side, score_all(judge, prompts, [answer.text for answer in side])) for side in answers]


def _load_judge(ctx: StepContext, judge: JudgeRecord) -> Reward:
    files = ctx.fetch_artifact(judge.files)
    if judge.base is None:
        return over_ranks(Classifier(files, judge.label))
    base = as_native(ctx, ctx.group.once_per_node(partial(fetch_copy, judge.base, ctx.plan.artifacts, ctx.scratch)))
    backbone = Backbone(base, ctx.recipe.precision, judge.quantization)
    return TrainedReward(Scorer.load(backbone, files), Template.load(base, judge.template))
