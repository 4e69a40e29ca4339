"""Linear layers that read the same input, as one product, with their LoRA adapters as two more."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from packtrain.models.hf.dims import shape_of, weight_of
from packtrain.models.ops.frozen_linear import Matrix
from packtrain.models.ops.quantization import QuantizedMatrix, is_quantized

Operation = Callable[[Tensor], Tensor]
Join = Callable[[Sequence[Any]], Matrix]


def side_by_side(layers: Sequence[Any], kind: type[Matrix]) -> Matrix:
    if is_quantized(layers[0]):
        return QuantizedMatrix(layers)
    weights = [weight_of(layer) for layer in layers]
    joined = weights[0]
    if len(layers) > 1:
        joined = torch.cat(weights)
        for layer, share in zip(layers, joined.split(list(map(len, weights))), strict=True):
            layer.weight.data = share  # so that the weights are in memory once
    return kind(joined, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]))


class Projection:
    """The layers keep their names and their place in the model, so peft attaches and saves adapters as usual."""

    def __init__(self, parent: nn.Module, names: tuple[str, ...], join: Join) -> None:
        self._parent, self._names = parent, names
        self._matrix, self._widths = join(self._layers()), [shape_of(layer)[0] for layer in self._layers()]

    def under(self, adapter: str | None, dtype: torch.dtype) -> Operation:
        """With the adapter's weights as they are now."""
        downs, ups = [], []
        for layer, width in zip(self._layers(), self._widths, strict=True):
            if adapter in getattr(layer, "lora_A", ()):
                downs.append(layer.lora_A[adapter].weight)
                ups.append(layer.lora_B[adapter].weight * layer.scaling[adapter])
            else:
                ups.append(torch.empty(width, 0, device=layer.weight.device))
        if not downs:
            return self._matrix
        return partial(self._adapted, torch.cat(downs).to(dtype), torch.block_diag(*ups).to(dtype))

    def _adapted(self, down: Tensor, up: Tensor, inputs: Tensor) -> Tensor:
        return self._matrix(inputs).addmm_(linear(inputs, down), up.T)

    def _layers(self) -> list[Any]:
        """Found anew each time, since peft replaces a layer when it adapts it."""
        return [getattr(self._parent, name) for name in self._names]
