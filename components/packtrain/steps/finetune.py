"""SFT, DPO and any other method that fine-tunes a policy on a fixed dataset. Its spec names its trainer."""

import pkgutil

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import FullFinetunePolicy, Policy
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.models import starting_model
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    train = pkgutil.resolve_name(ctx.step.trainer)
    policy = new_policy(ctx)
    data, held_out = map(Examples, ctx.splits())
    metrics, history = train(policy, data, held_out, ctx.recipe[ctx.step], ctx.recipe.seed, ctx.hooks)
    policy.save(ctx.output)
    history.save(ctx.output)
    return dict(metrics)


def new_policy(ctx: StepContext) -> Policy:
    recipe = ctx.recipe
    if getattr(recipe[ctx.step], "full", False):
        return FullFinetunePolicy(Backbone(starting_model(ctx), recipe.precision, frozen=False))
    return Policy.new(Backbone(starting_model(ctx), recipe.precision, recipe.quantization), recipe.lora, recipe.seed)
