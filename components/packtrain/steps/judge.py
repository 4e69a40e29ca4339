"""Train the judge, or keep a copy of a pretrained classifier and measure how far it agrees with the data."""

from packtrain.config.specs.reward import JUDGE
from packtrain.config.step_spec import PREPARE
from packtrain.data.dataset import read_text_pairs
from packtrain.data.splits import Split
from packtrain.models.classifier import Classifier
from packtrain.rewards.scoring import agreement, over_ranks
from packtrain.runtime.context import StepContext
from packtrain.steps.reward import train_scorer
from packtrain.training.methods.reward_model import longer_wins
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    config = ctx.recipe.judge_fit
    ref = ctx.plan.reward_ref(JUDGE)
    if not ref.model:
        return train_scorer(ctx, config)
    classifier = Classifier(ctx.model(ref.model), ref.config.label)
    ctx.group.on_rank0(lambda: classifier.save(ctx.output))
    held_out = ctx.fetch(PREPARE) / str(Split("reward", held_out=True))
    pairs = read_text_pairs(held_out, config.held_out) if held_out.exists() else []
    return agreement(over_ranks(classifier), pairs) | {"longer_wins": longer_wins(pairs)} if pairs else {}
