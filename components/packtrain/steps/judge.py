"""Train the judge, or adopt a ready one."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from packtrain.config.specs import JUDGE, PREPARE
from packtrain.data.dataset import TextPair, read_text_pairs
from packtrain.data.splits import Split
from packtrain.evaluation.judges import Judge
from packtrain.rewards.fitted_classifier import FittedClassifier
from packtrain.rewards.function import FunctionRef, RewardFunction
from packtrain.rewards.llm import cache
from packtrain.rewards.scoring import agreement, over_ranks
from packtrain.rewards.source import ScoreFunction
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.judges import loaded_judge, save_function, served_judge
from packtrain.steps.reward import train_scorer
from packtrain.store.hf.pinned_model import PinnedModel, files_of_model
from packtrain.store.judge_record import LlmRecord
from packtrain.store.location import Location
from packtrain.training.methods.reward_model import longer_wins
from packtrain.types import Metrics, Prompt


def run(ctx: StepContext) -> Metrics:
    """Train the judge, or keep a ready one and measure how far it agrees with the data."""
    config = ctx.recipe.judge_fit
    ref = ctx.plan.reward_ref(JUDGE)
    if llm := LlmRecord.of(ref.config):
        return _agreement_of_llm(_adopt_llm(ctx, llm), _held_out_pairs(ctx))
    if ref.config.function:
        return _adopt_function(ctx, FunctionRef.of_run(ref, ctx.plan.folder))
    if not ref.model:
        return train_scorer(ctx, config)
    classifier = FittedClassifier(_adopt_files(ctx, ref.model), ref.config.label, ctx.recipe.precision)
    return _agreement(classifier, _held_out_pairs(ctx))


def _adopt_files(ctx: StepContext, model: PinnedModel) -> Path:
    """Keep a model's files as they were given, whatever precision it runs in. Give its folder."""
    folder = ctx.model(model)
    for file in files_of_model(Location.of(folder)) if ctx.group.is_rank0 else ():
        (ctx.output / file.name).symlink_to(file.path)
    return folder


def _adopt_function(ctx: StepContext, function: FunctionRef) -> Metrics:
    """One that reads the rows' fields is not tested on pairs, which are stored without them."""
    ctx.group.on_rank0(lambda: save_function(function, ctx.output))
    return {} if function.columns() else _agreement(RewardFunction(function, ctx.plan.folder), _held_out_pairs(ctx))


def _agreement(score: ScoreFunction, pairs: list[TextPair]) -> Metrics:
    return agreement(over_ranks(score), pairs) | {"longer_wins": longer_wins(pairs)} if pairs else {}


def _held_out_pairs(ctx: StepContext) -> list[TextPair]:
    held_out = ctx.fetch(PREPARE) / str(Split("reward", held_out=True))
    return read_text_pairs(held_out, ctx.recipe.judge_fit.held_out) if held_out.exists() else []


def _adopt_llm(ctx: StepContext, llm: LlmRecord) -> Judge:
    """Make the step's files all that it takes to ask this judge again, but its key."""
    pinned = ctx.plan.reward_ref(JUDGE).model
    if not pinned:
        ctx.group.on_rank0(lambda: (ctx.output / "judge.json").write_text(llm.model_dump_json(), "utf-8"))
        return served_judge(llm, ctx.recipe[JUDGE], cache.in_store(ctx.plan.store))
    return loaded_judge(llm, _adopt_files(ctx, pinned), pinned.title)


def _agreement_of_llm(judge: Judge, pairs: list[TextPair]) -> Metrics:
    """Average over prompts. A tie counts half, since it is a verdict that this judge is offered."""
    pairs = [pair for pair in pairs if pair[0][0] == pair[1][0]]  # thumbs on two prompts cannot be compared
    if not pairs:
        return {}
    prompts, better, worse = zip(*((prompt, first, second) for (prompt, first), (_, second) in pairs), strict=True)
    points = defaultdict[Prompt, list[float]](list)
    for prompt, first, second in zip(prompts, *judge(prompts, better, worse), strict=True):
        points[prompt].append(0.5 if first == second else float(first > second))
    return {
        "accuracy": fmean(map(fmean, points.values())),
        "held_out_pairs": len(pairs),
        "held_out_questions": len(points),
        "longer_wins": longer_wins(pairs),
    }
