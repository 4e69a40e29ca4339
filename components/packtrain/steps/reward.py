"""`reward` and `judge`: a model that ranks answers as people did."""

from packtrain.data.preparation import read_text_pairs
from packtrain.data.shards import Shard
from packtrain.data.template import Template
from packtrain.evaluation.judges import Classifier, agreement
from packtrain.models.backbone import Backbone
from packtrain.models.roles import Scorer
from packtrain.steps.workspace import Workspace
from packtrain.store.documents import Metrics
from packtrain.store.models import PinnedModel
from packtrain.training.reward import train_reward


def run(work: Workspace) -> Metrics:
    recipe, data = work.recipe, work.fetch("prepare")
    if work.step == "reward":
        model, settings = work.fetch("merge-sft"), recipe.reward
    elif work.plan.classifier:
        return _adopt(work.plan.classifier, work)
    else:  # the base model and other pairs, so that the judge does not share the faults that PPO exploits
        model, settings = work.base_model(), recipe.judge_fit
    scorer = Scorer.new(Backbone(model, recipe.precision), recipe.lora, recipe.seed)
    pairs, held_out = Shard(data / work.step), Shard(data / f"{work.step}-held-out")
    metrics, history = train_reward(scorer, pairs, held_out, settings, recipe.seed)
    scorer.save(work.output)
    history.save(work.output)
    return metrics


def _adopt(model: PinnedModel, work: Workspace) -> Metrics:
    """Keep a copy of a ready classifier, and measure how far it agrees with the data."""
    classifier = Classifier(model.fetch(work.scratch), work.recipe.judge.label)
    classifier.save(work.output)
    pairs = read_text_pairs(work.fetch("prepare") / "reward-held-out")[: work.recipe.judge_fit.held_out]
    template = Template.load(work.base_model(weights=False), work.recipe.template)
    return agreement(classifier, template, pairs) if pairs else {}
