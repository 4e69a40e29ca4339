"""Frozen weights in int8 or nf4, which are dequantized for each matmul, or in FP8, which multiplies as it is.

int8 is weight-only. LLM.int8() also quantizes activations, by outliers that it finds over a whole batch, so one example
of a packed micro-batch would change another's result. FP8 has a scale for each output channel and for each token.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import BitsAndBytesConfig

from packtrain.config.sections import Quantization
from packtrain.distributed import hardware
from packtrain.models.hf.dims import shape_of, weight_of
from packtrain.models.ops.frozen_linear import CustomLinear

FP8 = torch.float8_e4m3fn
FP8_ALIGNMENT = 16  # of both dimensions of a weight, for the GPU's kernel


def bitsandbytes_config(kind: Quantization, dtype: torch.dtype) -> BitsAndBytesConfig:
    if kind == "int8":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def convert_to_fp8(model: Any, layers: Iterable[Any]) -> None:
    """Quantize a model on the host one layer at a time, so that the device never holds it in 16 bits."""
    for layer in layers:
        weight = weight_of(layer)
        if not any(size % FP8_ALIGNMENT for size in weight.shape):
            quantized, scales = _quantize_fp8(weight.to(hardware.device()).contiguous())
            layer.weight = nn.Parameter(quantized, requires_grad=False)
            layer.register_buffer("scales", scales, persistent=False)
    model.to(hardware.device()).is_quantized = True


def is_quantized(layer: Any) -> bool:
    return bool(layer.weight.itemsize == 1)


def patch_quantized_layers(layers: Iterable[Any]) -> None:
    for layer in filter(is_quantized, layers):
        layer.forward = QuantizedLinear([layer])


def dequantize(layer: Any, dtype: torch.dtype) -> Any:
    weight = layer.weight
    if weight.dtype == FP8:
        return (weight.float() * layer.scales).to(dtype)
    if weight.dtype == torch.int8:  # in one pass, where bitsandbytes would go through a copy in float32
        return weight.data * (weight.SCB / 127).to(dtype)[:, None]
    from bitsandbytes.functional import dequantize_4bit

    return dequantize_4bit(weight.data, weight.quant_state).to(dtype)


class QuantizedLinear(CustomLinear):
    """Fuses quantized layers that share an input. No dequantized weight outlives its matmul."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers

    def forward(self, inputs: Tensor) -> Tensor:
        parts = [_linear(layer, inputs) for layer in self._layers]
        return torch.cat(parts, dim=-1)  # also of one: autograd lets no view of a result be changed in place

    def grad_input(self, grad_output: Tensor) -> Tensor:
        parts = grad_output.split([shape_of(layer)[0] for layer in self._layers], dim=-1)
        first, *rest = (part @ dequantize(layer, part.dtype) for part, layer in zip(parts, self._layers, strict=True))
        total: Tensor = sum(rest, first)
        return total

    def add_forward(self, total: Tensor, inputs: Tensor) -> Tensor:
        return total.add_(self.forward(inputs))

    def add_grad_input(self, total: Tensor, grad_output: Tensor) -> Tensor:
        return total.add_(self.grad_input(grad_output))


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    if layer.weight.dtype != FP8:
        return linear(inputs, dequantize(layer, inputs.dtype), layer.bias)
    quantized, scales = _quantize_fp8(inputs.flatten(end_dim=-2))
    one = scales.new_ones(())
    products = torch._scaled_mm(quantized, layer.weight.T, one, one, out_dtype=torch.float32) * scales * layer.scales.T
    outputs: Tensor = products.to(inputs.dtype).reshape(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def _quantize_fp8(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(FP8).max
    return (rows / scales).to(FP8), scales
