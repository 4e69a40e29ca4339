"""Train an adapter on the SFT model, straight from the pairs."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.runtime.context import StepContext
from packtrain.training.dpo import train_dpo
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe, data = ctx.recipe, ctx.fetch("prepare")
    backbone = Backbone(ctx.fetch("merge-sft"), recipe.precision, recipe.quantization)
    policy, pairs = (
        Policy.new(backbone, recipe.lora, recipe.seed),
        (Examples(data / "reward"), Examples(data / "reward-held-out")),
    )
    metrics, history = train_dpo(policy, *pairs, recipe.dpo, recipe.seed, ctx.hooks)
    policy.save(ctx.output)
    history.save(ctx.output)
    return metrics
