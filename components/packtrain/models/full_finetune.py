"""Full fine-tuning: every weight is learnt. They are held in float32, where a small step is not rounded away."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from packtrain.distributed.fsdp import gather_to_rank0

WEIGHTS_FILE = "weights.safetensors"
BYTES_TO_LEARN = 18  # a weight's two moments, its gradient for a row and for the batch, and its 16-bit copy


class _Narrowed(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def forward(self, weight: Tensor) -> Tensor:
        return weight.to(self._dtype)


def compute_in(model: Any, dtype: torch.dtype) -> None:
    """Each layer then reads its weights in that format, and autograd carries their gradients back."""
    for module in list(model.modules()):
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight.dtype != dtype:
                register_parametrization(module, name, _Narrowed(dtype), unsafe=True)


def save_weights(model: Any, folder: Path) -> None:
    weights = {
        name.replace("parametrizations.", "").removesuffix(".original"): weight
        for name, weight in model.named_parameters()
    }
    save_file(gather_to_rank0(weights), folder / WEIGHTS_FILE)
