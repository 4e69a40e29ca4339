"""Linear layers that read the same input, as one product, with their LoRA adapters as two more."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from packtrain.models.matrices import Matrix

Operation = Callable[[Tensor], Tensor]


class Projection:
    """The layers keep their names and their place in the model, so peft attaches and saves adapters as usual."""

    def __init__(self, parent: nn.Module, names: tuple[str, ...], kind: type[Matrix]) -> None:
        self._parent, self._names = parent, names
        layers = self._layers()
        weights = [layer.weight if isinstance(layer, nn.Linear) else layer.weight.T for layer in layers]  # GPT-2's
        self._widths, joined = [len(weight) for weight in weights], weights[0]
        if len(layers) > 1:
            joined = torch.cat(weights)
            for layer, share in zip(layers, joined.split(self._widths), strict=True):
                layer.weight.data = share  # so that the weights are in memory once
        self._matrix = kind(joined, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]))
        self._format = joined.dtype

    def under(self, adapter: str | None) -> Operation:
        """With the adapter's weights as they are now."""
        downs, ups = [], []
        for layer, width in zip(self._layers(), self._widths, strict=True):
            if adapter in getattr(layer, "lora_A", ()):
                downs.append(layer.lora_A[adapter].weight)
                ups.append(layer.lora_B[adapter].weight * layer.scaling[adapter])
            else:
                ups.append(layer.weight.new_empty(width, 0, dtype=torch.float32))
        if not downs:
            return self._matrix
        return partial(self._adapted, torch.cat(downs).to(self._format), torch.block_diag(*ups).to(self._format))

    def _adapted(self, down: Tensor, up: Tensor, inputs: Tensor) -> Tensor:
        return self._matrix(inputs).addmm_(linear(inputs, down), up.T)

    def _layers(self) -> list[Any]:
        """Found anew each time, since peft replaces a layer when it adapts it."""
        return [getattr(self._parent, name) for name in self._names]
