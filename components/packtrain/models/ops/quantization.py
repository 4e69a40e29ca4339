"""Frozen weights held in int8 or nf4 by bitsandbytes, and widened for each product.

Only weights are quantized. LLM.int8() also quantizes activations, by outliers that it finds over a whole batch, so
one example of a packed row would change another's result.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from transformers import BitsAndBytesConfig

from packtrain.config.sections import Quantization
from packtrain.models.hf.dims import shape_of
from packtrain.models.ops import fp8
from packtrain.models.ops.frozen_linear import OpaqueMatrix


def quantizing(kind: Quantization, dtype: torch.dtype) -> BitsAndBytesConfig:
    """For `from_pretrained`, which then never holds more than a few whole weights."""
    if kind == "int8":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def is_quantized(layer: Any) -> bool:
    return bool(layer.weight.itemsize == 1)


def take_over(layers: Sequence[Any]) -> None:
    for layer in filter(is_quantized, layers):
        layer.forward = QuantizedMatrix([layer])


def widened(layer: Any, dtype: torch.dtype) -> Tensor:
    weight = layer.weight
    if weight.dtype == fp8.FORMAT:
        return (weight.float() * layer.scales).to(dtype)  # type: ignore[no-any-return]
    if weight.dtype == torch.int8:  # in one pass, where bitsandbytes would go through a copy in float32
        scaled: Tensor = weight.data * (weight.SCB / 127).to(dtype)[:, None]
        return scaled
    from bitsandbytes.functional import dequantize_4bit  # optional, and FP8 does without it

    whole: Tensor = dequantize_4bit(weight.data, weight.quant_state)
    return whole.to(dtype)


def _multiply(layer: Any, inputs: Tensor) -> Tensor:
    if layer.weight.dtype == fp8.FORMAT:
        return fp8.multiply(layer, inputs)
    return linear(inputs, widened(layer, inputs.dtype), layer.bias)


class QuantizedMatrix(OpaqueMatrix):
    """Layers that read the same input, side by side. No widened weight outlives its product."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers

    def apply(self, inputs: Tensor) -> Tensor:
        parts = [_multiply(layer, inputs) for layer in self._layers]
        return torch.cat(parts, dim=-1)  # also of one: autograd lets no view of a result be changed in place

    def transposed(self, outputs: Tensor) -> Tensor:
        parts = outputs.split([shape_of(layer)[0] for layer in self._layers], dim=-1)
        first, *rest = (part @ widened(layer, part.dtype) for part, layer in zip(parts, self._layers, strict=True))
        inputs: Tensor = sum(rest, first)
        return inputs
