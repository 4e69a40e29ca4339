"""Linear layers that share an input, fused into one matmul, with their LoRA adapters as two more."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from packtrain.models.hf.dims import shape_of, weight_of
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.models.ops.quantization import QuantizedLinear, is_quantized

Operation = Callable[[Tensor], Tensor]


def fuse_linears(layers: Sequence[Any], linear_class: type[FrozenLinear]) -> FrozenLinear:
    if is_quantized(layers[0]):
        return QuantizedLinear(layers)
    weights = [weight_of(layer) for layer in layers]
    fused = weights[0]
    if len(layers) > 1:
        fused = torch.cat(weights)
        for layer, view in zip(layers, fused.split(list(map(len, weights))), strict=True):
            layer.weight.data = view  # so that the weights are in memory once
    return linear_class(fused, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]))


class FusedLoraLinear:
    """The layers keep their names and their place in the model, so peft attaches and saves adapters as usual."""

    def __init__(self, parent: nn.Module, names: Sequence[str], linear_class: type[FrozenLinear]) -> None:
        self._parent, self._names = parent, names
        self._base = fuse_linears(self._layers(), linear_class)
        self._out_features = [shape_of(layer)[0] for layer in self._layers()]

    def with_adapter(self, adapter: str | None, dtype: torch.dtype) -> Operation:
        """Bind the adapter's current weights."""
        lora_a, lora_b = [], []
        for layer, out_features in zip(self._layers(), self._out_features, strict=True):
            if adapter in getattr(layer, "lora_A", ()):
                lora_a.append(layer.lora_A[adapter].weight)
                lora_b.append(layer.lora_B[adapter].weight * layer.scaling[adapter])
            else:
                lora_b.append(torch.empty(out_features, 0, device=layer.weight.device))
        if not lora_a:
            return self._base
        return partial(self._forward, torch.cat(lora_a).to(dtype), torch.block_diag(*lora_b).to(dtype))

    def _forward(self, lora_a: Tensor, lora_b: Tensor, inputs: Tensor) -> Tensor:
        return self._base(inputs).addmm_(linear(inputs, lora_a), lora_b.T)

    def _layers(self) -> list[Any]:
        return [getattr(self._parent, name) for name in self._names]  # each time, since peft replaces what it adapts
