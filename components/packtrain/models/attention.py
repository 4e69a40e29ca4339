"""Attention for packed rows and for decoding, put into the model's own layers through transformers' hook.

The model is called with `attend=`, an object that knows which tokens may see which. So no mask over the
whole row is ever built, and the same layers serve training and generation.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from packtrain.examples import Example

IMPLEMENTATION = "packtrain"


class Attend(Protocol):
    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """query, key, value: [batch, heads, tokens, size]. Returns [batch, tokens, heads, size]."""


def _dispatch(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, attend: Attend, **options: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, options["scaling"]), None


AttentionInterface.register(IMPLEMENTATION, _dispatch)


class PackedAttention:
    """An answer sees its prompt and itself, and nothing else in the row."""

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self._lengths: list[int] = []
        self._branches: dict[int, tuple[int, Tensor]] = {}  # an answer's segment → its prompt's, and a mask
        for example in examples:
            if len(example.answers) <= 1:  # an ordinary causal sequence
                self._lengths.append(example.tokens)
                continue
            root, prefix = len(self._lengths), len(example.prompt)
            self._lengths.append(prefix)
            for length in map(len, example.answers):
                visible = torch.ones(length, prefix + length, dtype=torch.bool, device=device).tril(prefix)
                self._branches[len(self._lengths)] = (root, visible)
                self._lengths.append(length)

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        queries, keys, values = (part.split(self._lengths, dim=2) for part in (query, key, value))
        outputs = []
        for segment, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
            visible = None
            if segment in self._branches:
                root, visible = self._branches[segment]
                k, v = torch.cat([keys[root], k], dim=2), torch.cat([values[root], v], dim=2)
            output = scaled_dot_product_attention(
                q, k, v, attn_mask=visible, is_causal=visible is None, scale=scale, enable_gqa=True
            )
            outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1)


class KeyValueCache:
    """Keys and values of a batch of sequences, allocated once. Each row starts at its own first token."""

    def __init__(self, rows: int, length: int) -> None:
        self._rows, self._length = rows, length
        self._layers: dict[int, Tensor] = {}  # [key or value, row, head, position, size]

    def filling(self, packed: Attend, rows: Tensor, positions: Tensor) -> Attend:
        """Attention for a packed row of prompts that also stores each token's key and value."""

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, rows, positions, key[0].transpose(0, 1), value[0].transpose(0, 1))
            return packed(layer, query, key, value, scale)

        return attend

    def extending(self, positions: Tensor) -> Attend:
        """Attention for one new token in each of the first `len(positions)` rows."""
        rows = torch.arange(len(positions), device=positions.device)
        used = int(positions.max()) + 1
        visible = (torch.arange(used, device=positions.device) <= positions[:, None])[:, None, None]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, rows, positions, key[:, :, 0], value[:, :, 0])
            keys, values = self._layers[layer][:, : len(rows), :, :used]
            # Query heads that share a key head go in as one short sequence, so the cache is read only once.
            grouped = query.reshape(len(rows), keys.shape[1], -1, query.shape[-1])
            output = scaled_dot_product_attention(grouped, keys, values, attn_mask=visible, scale=scale)
            return output.reshape(len(rows), 1, query.shape[1], -1)

        return attend

    def move(self, sources: Tensor, targets: Tensor) -> None:
        for stored in self._layers.values():
            stored[:, targets] = stored[:, sources]

    def _store(self, layer: int, rows: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        """key, value: [tokens, heads, size]."""
        if layer not in self._layers:  # setdefault, since two lanes may get here at once
            self._layers.setdefault(layer, key.new_zeros(2, self._rows, key.shape[1], self._length, key.shape[2]))
        self._layers[layer][0, rows, :, positions] = key
        self._layers[layer][1, rows, :, positions] = value
