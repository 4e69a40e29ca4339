"""Attention for packed rows and for decoding, put into the model's own layers through transformers' hook.

The model is called with `attend=`, an object that knows which tokens may see which. So no mask over the
whole row is ever built, and the same layers serve training and generation.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from packtrain.examples import Example

IMPLEMENTATION = "packtrain"

# At ordinary lengths torch's CPU kernel computes the half that causality masks. A few blocks skip most of it.
CPU_BLOCK_TOKENS = 96
CPU_BLOCKS = 4


class Attend(Protocol):
    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """query, key, value: [batch, heads, tokens, size]. Returns [batch, tokens, heads, size]."""


def _dispatch(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, attend: Attend, **options: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, options["scaling"]), None


AttentionInterface.register(IMPLEMENTATION, _dispatch)


class _Block(NamedTuple):
    """Consecutive tokens of a row, which see each other causally."""

    length: int
    earlier: list[int]  # the blocks that they see whole
    mask: Tensor | None  # over those blocks and this one


class PackedAttention:
    """An answer sees its prompt and itself, and nothing else in the row."""

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self._device = device
        self._blocks: list[_Block] = []
        for example in examples:
            if len(example.answers) <= 1:
                self._add(example.tokens, [])
                continue
            prompt = self._add(len(example.prompt), [])
            for answer in example.answers:
                self._add(len(answer), prompt)

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        lengths = [block.length for block in self._blocks]
        queries, keys, values = (part.split(lengths, dim=2) for part in (query, key, value))
        outputs = []
        for block, q, k, v in zip(self._blocks, queries, keys, values, strict=True):
            if block.earlier:
                k = torch.cat([*(keys[index] for index in block.earlier), k], dim=2)
                v = torch.cat([*(values[index] for index in block.earlier), v], dim=2)
            output = scaled_dot_product_attention(
                q, k, v, attn_mask=block.mask, is_causal=block.mask is None, scale=scale, enable_gqa=True
            )
            outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1)

    def _add(self, tokens: int, earlier: list[int]) -> list[int]:
        """Append tokens that continue the blocks `earlier`, and return the blocks of the whole sequence."""
        count = min(CPU_BLOCKS, math.ceil(tokens / CPU_BLOCK_TOKENS)) if self._device.type == "cpu" else 1
        for number in range(count):
            length = (tokens + number) // count
            before = sum(self._blocks[index].length for index in earlier)
            mask = torch.ones(length, before + length, dtype=torch.bool, device=self._device) if before else None
            self._blocks.append(_Block(length, earlier, None if mask is None else mask.tril_(before)))
            earlier = [*earlier, len(self._blocks) - 1]
        return earlier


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
