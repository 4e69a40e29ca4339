"""`reward` and `judge`: a model that ranks answers as people did."""

from packtrain.config.sections import FitConfig
from packtrain.data.dataset import Examples, read_text_pairs
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Scorer
from packtrain.rewards.classifier import Classifier, agreement
from packtrain.runtime.context import StepContext
from packtrain.steps.base import base_model
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.training.reward_model import longer_wins, train_reward
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe, data = ctx.recipe, ctx.fetch("prepare")
    settings: FitConfig
    if ctx.step == "reward":
        model, settings = ctx.fetch("merge-sft"), recipe.reward
    elif ctx.plan.classifier:
        return _adopt(ctx.plan.classifier, ctx)
    else:  # the base model and other pairs, so that the judge does not share the faults that PPO exploits
        model, settings = base_model(ctx), recipe.judge_fit
    scorer = Scorer.new(Backbone(model, recipe.precision, recipe.quantization), recipe.lora, recipe.seed)
    held_out = data / f"{ctx.step}-held-out"
    metrics, history = train_reward(
        scorer, Examples(data / ctx.step), Examples(held_out), settings, recipe.seed, ctx.hooks
    )
    scorer.save(ctx.output)
    history.save(ctx.output)
    return metrics | {"longer_wins": longer_wins(read_text_pairs(held_out, settings.held_out))}


def _adopt(model: PinnedModel, ctx: StepContext) -> Metrics:
    """Keep a copy of a ready classifier, and measure how far it agrees with the data."""
    classifier = Classifier(ctx.model(model), ctx.recipe.judge.label)
    ctx.group.by_leader(lambda: classifier.save(ctx.output))
    held_out = ctx.fetch("prepare") / "reward-held-out"
    pairs = read_text_pairs(held_out, ctx.recipe.judge_fit.held_out) if held_out.exists() else []
    return agreement(classifier, pairs) | {"longer_wins": longer_wins(pairs)} if pairs else {}
