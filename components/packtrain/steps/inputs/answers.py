"""What `evaluate` compares: the answers of the new model and its baselines, scored by the judges."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from packtrain.config.specs.gate import EVALUATE
from packtrain.config.specs.ppo import PPO
from packtrain.config.specs.sft import MERGE_SFT
from packtrain.data.tokenize.chat_template import Template, load_tokenizer
from packtrain.evaluation.generate import GenerationOptions, answer_prompts, best_of_each, quantization_to_fit
from packtrain.evaluation.metrics import Answer, BestOf, Comparison, Side
from packtrain.lifecycle.repair import fetch_copy
from packtrain.models.backbone import Backbone
from packtrain.models.classifier import Classifier
from packtrain.models.heads import Scorer
from packtrain.rewards.scoring import over_ranks, score_all
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.baseline import baseline_model, needed_by_baseline
from packtrain.steps.inputs.models import as_native
from packtrain.steps.inputs.rewards import reward_of
from packtrain.store.versions import JudgeRecord
from packtrain.training.methods.reward_model import Reward, TrainedReward
from packtrain.types import Prompt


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
