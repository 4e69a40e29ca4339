"""Train an adapter, or the whole model, on the best answers."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import FullFinetunePolicy, Policy
from packtrain.runtime.context import StepContext
from packtrain.steps.student import starting_model
from packtrain.training.sft import train_sft
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe, data = ctx.recipe, ctx.fetch("prepare")
    policy = new_policy(ctx, recipe.sft.full)
    shards = Examples(data / "sft"), Examples(data / "sft-held-out")
    metrics, history = train_sft(policy, *shards, recipe.sft, recipe.seed, ctx.hooks)
    policy.save(ctx.output)
    history.save(ctx.output)
    return metrics


def new_policy(ctx: StepContext, full: bool) -> Policy:
    recipe, model = ctx.recipe, starting_model(ctx)
    if full:
        return FullFinetunePolicy(Backbone(model, recipe.precision, frozen=False))
    return Policy.new(Backbone(model, recipe.precision, recipe.quantization), recipe.lora, recipe.seed)
