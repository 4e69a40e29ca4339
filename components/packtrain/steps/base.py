"""The recipe's model, as transformers can load it."""

from pathlib import Path

from packtrain.models.hf.converters.convert import native_folder
from packtrain.runtime.context import StepContext


def base_model(ctx: StepContext, weights: bool = True) -> Path:
    return as_native(ctx, ctx.model(ctx.plan.model, weights), weights)


def as_native(ctx: StepContext, folder: Path, weights: bool = True) -> Path:
    return ctx.group.once(lambda: native_folder(folder, ctx.scratch, weights))
