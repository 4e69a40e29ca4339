"""A model's dimensions, and the arithmetic that they call for."""

import threading
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    layer_weights: int  # in one layer's matrices
    layer_outputs: int  # of those matrices, for one token

    @classmethod
    def of(cls, model: Any) -> "Sizes":
        config, modules = model.config, list(model.base_model.modules())
        layers, width, heads = config.num_hidden_layers, config.hidden_size, config.num_attention_heads
        shapes = [module.weight.shape for module in modules if isinstance(module, nn.Linear)]
        shapes += [module.weight.T.shape for module in modules if isinstance(module, Conv1D)]
        return cls(
            layers,
            width,
            heads,
            key_heads=getattr(config, "num_key_value_heads", None) or heads,
            head_size=getattr(config, "head_dim", None) or width // heads,
            vocabulary=len(model.get_output_embeddings().weight),
            layer_weights=sum(outputs * inputs for outputs, inputs in shapes) // layers,
            layer_outputs=sum(outputs for outputs, _ in shapes) // layers,
        )


class Meter:
    """Counts the operations of the matrix products that a result needs, for MFU and the benchmark's floor.

    Frozen weights need no gradient, so a backward pass costs what a forward one does. The adapters' own products,
    about one in a hundred, are left out, and so is all that is recomputed to save memory.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes, self._counting = sizes, threading.Lock()
        self.operations = 0

    def layers(self, tokens: int, links: int, read: int) -> None:
        """`links` are pairs of a query and a key that it sees; `read` are the tokens whose last states are used."""
        sizes = self._sizes
        before_attention = sizes.width * (sizes.heads + 2 * sizes.key_heads) * sizes.head_size
        products = tokens * sizes.layers * sizes.layer_weights
        products -= (tokens - read) * (sizes.layer_weights - before_attention)
        attention = 2 * links * sizes.layers * sizes.heads * sizes.head_size
        backward = products - tokens * before_attention + 2 * attention
        self._add(products + attention, backward)

    def head(self, tokens: int) -> None:
        products = tokens * self._sizes.width * self._sizes.vocabulary
        self._add(products, products)

    def _add(self, forward: int, backward: int) -> None:
        with self._counting:  # lanes count at the same time
            self.operations += 2 * (forward + backward * torch.is_grad_enabled())
