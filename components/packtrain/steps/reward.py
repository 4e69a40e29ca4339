"""`reward` and `judge`: a model that ranks answers as people did."""

from packtrain.config.sections import FitSettings
from packtrain.data.dataset import Examples, read_text_pairs
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Scorer
from packtrain.rewards.classifier import Classifier, agreement
from packtrain.runtime.context import Workspace
from packtrain.steps.base import base_model
from packtrain.store.documents import Metrics
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.training.reward_model import longer_wins, train_reward


def run(work: Workspace) -> Metrics:
    recipe, data = work.recipe, work.fetch("prepare")
    settings: FitSettings
    if work.step == "reward":
        model, settings = work.fetch("merge-sft"), recipe.reward
    elif work.plan.classifier:
        return _adopt(work.plan.classifier, work)
    else:  # the base model and other pairs, so that the judge does not share the faults that PPO exploits
        model, settings = base_model(work), recipe.judge_fit
    scorer = Scorer.new(Backbone(model, recipe.precision, recipe.quantization), recipe.lora, recipe.seed)
    held_out = data / f"{work.step}-held-out"
    metrics, history = train_reward(
        scorer, Examples(data / work.step), Examples(held_out), settings, recipe.seed, work.hooks
    )
    scorer.save(work.output)
    history.save(work.output)
    return metrics | {"longer_wins": longer_wins(read_text_pairs(held_out, settings.held_out))}


def _adopt(model: PinnedModel, work: Workspace) -> Metrics:
    """Keep a copy of a ready classifier, and measure how far it agrees with the data."""
    classifier = Classifier(work.model(model), work.recipe.judge.label)
    work.crew.by_leader(lambda: classifier.save(work.output))
    held_out = work.fetch("prepare") / "reward-held-out"
    pairs = read_text_pairs(held_out, work.recipe.judge_fit.held_out) if held_out.exists() else []
    return agreement(classifier, pairs) | {"longer_wins": longer_wins(pairs)} if pairs else {}
