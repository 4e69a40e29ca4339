"""A frozen model whose linear layers multiply in FP8, with a scale for each row of a weight and for each token."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from packtrain.distributed import hardware
from packtrain.errors import BadInput
from packtrain.models.hf.dims import weight_of

FORMAT = torch.float8_e4m3fn
ALIGNMENT = 16  # of both sides of a weight, for the GPU's kernel


def convert(model: Any, layers: Iterable[Any]) -> None:
    """From a model on the host, one layer at a time, so that the device never holds it in 16 bits."""
    for layer in layers:
        weight = weight_of(layer)
        if not any(size % ALIGNMENT for size in weight.shape):
            rounded, scales = _rounded(weight.to(hardware.device()).contiguous())
            layer.weight = nn.Parameter(rounded, requires_grad=False)
            layer.register_buffer("scales", scales, persistent=False)
    model.to(hardware.device()).is_quantized = True


def require_hardware() -> None:
    if not hardware.has_fp8():
        raise BadInput("FP8 needs a GPU of compute capability 8.9, such as an L4 or H100: choose int8 instead.")


def multiply(layer: Any, inputs: Tensor) -> Tensor:
    rounded, scales = _rounded(inputs.flatten(end_dim=-2))
    one = scales.new_ones(())
    products = torch._scaled_mm(rounded, layer.weight.T, one, one, out_dtype=torch.float32) * scales * layer.scales.T
    outputs: Tensor = products.to(inputs.dtype).reshape(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(FORMAT).max
    return (rows / scales).to(FORMAT), scales
