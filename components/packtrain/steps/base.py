"""The recipe's model, as transformers can load it."""

from pathlib import Path

from packtrain.models.hf.converters.convert import native_folder
from packtrain.runtime.context import Workspace


def base_model(work: Workspace, weights: bool = True) -> Path:
    return as_native(work, work.model(work.plan.model, weights), weights)


def as_native(work: Workspace, folder: Path, weights: bool = True) -> Path:
    return work.crew.once(lambda: native_folder(folder, work.scratch, weights))
