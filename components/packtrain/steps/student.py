"""The model that a pipeline's first training starts from: the recipe's, or for a student some of its layers."""

from pathlib import Path

from packtrain.models.export.drop_layers import cut_model
from packtrain.runtime.context import Workspace
from packtrain.steps.base import base_model


def starting_model(work: Workspace) -> Path:
    whole, layers = base_model(work), work.recipe.distill.layers
    if work.recipe.pipeline != "distill" or layers is None:
        return whole
    return work.crew.once(lambda: cut_model(whole, layers, work.scratch / "student"))
