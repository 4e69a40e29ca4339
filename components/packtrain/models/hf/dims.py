"""A model's dimensions, and the arithmetic that they call for."""

import threading
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


class ModelDims(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    layer_weights: int  # in one layer's matrices
    layer_outputs: int  # of those matrices, for one token

    @classmethod
    def of(cls, model: Any) -> "ModelDims":
        """A model without attention counts as one head, which is near enough to reckon its memory."""
        config, (vocabulary, width) = model.config.get_text_config(), model.get_output_embeddings().weight.shape
        layers, heads = _size(config, "num_hidden_layers") or 1, _size(config, "num_attention_heads") or 1
        shapes = [shape_of(module) for module in model.base_model.modules() if isinstance(module, nn.Linear | Conv1D)]
        return cls(
            layers,
            width,
            heads,
            key_heads=_size(config, "num_key_value_heads") or heads,
            head_size=_size(config, "head_dim") or (_size(config, "hidden_size") or width) // heads,
            vocabulary=vocabulary,
            layer_weights=sum(outputs * inputs for outputs, inputs in shapes) // layers,
            layer_outputs=sum(outputs for outputs, _ in shapes) // layers,
        )


def _size(config: Any, name: str) -> int | None:
    with suppress(Exception):  # it has none, or one for each layer, which transformers tells with errors of its own
        return int(getattr(config, name))
    return None


def shape_of(layer: nn.Linear | Conv1D) -> tuple[int, int]:
    """Its outputs and inputs, however its weight is stored."""
    return (layer.nf, layer.nx) if isinstance(layer, Conv1D) else (layer.out_features, layer.in_features)


def weight_of(layer: nn.Linear | Conv1D) -> Tensor:
    """[outputs, inputs]. GPT-2 stores it the other way."""
    return layer.weight if isinstance(layer, nn.Linear) else layer.weight.T


class FlopCounter:
    """Counts the operations of the matrix products that a result needs, for MFU and the benchmark's floor.

    Frozen weights need no gradient, so their backward pass costs what a forward one does. The adapters' own products,
    about one in a hundred, are left out, and so is all that is recomputed to save memory.
    """

    def __init__(self, sizes: ModelDims, frozen: bool = True) -> None:
        self._sizes, self._frozen, self._counting = sizes, frozen, threading.Lock()
        self.flops = 0

    def layers(self, tokens: int, links: int, read: int) -> None:
        """`links` are pairs of a query and a key that it sees; `read` are the tokens whose last states are used."""
        sizes = self._sizes
        before_attention = sizes.width * (sizes.heads + 2 * sizes.key_heads) * sizes.head_size
        products = tokens * sizes.layers * sizes.layer_weights
        products -= (tokens - read) * (sizes.layer_weights - before_attention)
        attention = 2 * links * sizes.layers * sizes.heads * sizes.head_size
        backward = products - tokens * before_attention if self._frozen else 2 * products
        self._add(products + attention, backward + 2 * attention)

    def head(self, tokens: int) -> None:
        products = tokens * self._sizes.width * self._sizes.vocabulary
        self._add(products, products if self._frozen else 2 * products)

    def _add(self, forward: int, backward: int) -> None:
        with self._counting:  # lanes count at the same time
            self.flops += 2 * (forward + backward * torch.is_grad_enabled())
