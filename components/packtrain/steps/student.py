"""The model that a pipeline's first training starts from: the recipe's, or for a student some of its layers."""

from pathlib import Path

from packtrain.models.export.drop_layers import drop_layers
from packtrain.runtime.context import StepContext
from packtrain.steps.base import base_model


def starting_model(ctx: StepContext) -> Path:
    whole, layers = base_model(ctx), ctx.recipe.distill.layers
    if ctx.recipe.pipeline != "distill" or layers is None:
        return whole
    return ctx.group.once(lambda: drop_layers(whole, layers, ctx.scratch / "student"))
