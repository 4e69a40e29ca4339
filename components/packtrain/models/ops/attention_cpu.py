"""Attention on a CPU, as matrix products over small blocks of the mask.

At ordinary lengths torch's own CPU kernel computes the half that causality masks, and its backward pass takes
several times as long as these products.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from packtrain.models.ops.attention import Attend, PlainAttention, Segments, Window

BLOCK_TOKENS = 96
KEY_STEP = 16  # oneDNN compiles a kernel for each new shape, so shapes are made to repeat
MAX_KEYS = 1024  # the weights are kept for the backward pass, so memory grows with the square of this


class _Block(NamedTuple):
    queries: slice
    keys: slice
    mask: Tensor  # to add: [queries * group, keys]


def blocked_attention(segments: Segments) -> Attend:
    return _BlockedAttention(segments) if max(segments.keys) <= MAX_KEYS else PlainAttention(segments)


class _BlockedAttention:
    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._blocks: dict[Window, list[_Block]] = {}

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        if window not in self._blocks:
            self._blocks[window] = list(_blocks(self._segments, query.shape[1] // key.shape[1], query.dtype, window))
        function: Any = _Products
        spread = self._segments.spread
        output: Tensor = function.apply(query, spread(key), spread(value), self._blocks[window], scale)
        return output


def _blocks(segments: Segments, group: int, dtype: torch.dtype, window: Window) -> Iterator[_Block]:
    queries, keys = torch.tensor(segments.queries), torch.tensor(segments.keys)
    first_key = (keys.cumsum(0) - keys).repeat_interleave(queries)
    own_key = torch.arange(len(first_key)) + (keys - queries).cumsum(0).repeat_interleave(queries)
    if window:
        first_key = first_key.maximum(own_key - window + 1)
    start = 0
    for length in _block_lengths(segments):
        first, own = first_key[start : start + length, None], own_key[start : start + length, None]
        stop = int(own[-1]) + 1
        seen = slice(max(0, stop - KEY_STEP * math.ceil((stop - int(first[0])) / KEY_STEP)), stop)
        columns = torch.arange(seen.start, seen.stop)
        mask = torch.where((columns < first) | (columns > own), -torch.inf, 0).to(dtype)
        yield _Block(slice(start, start + length), seen, mask.repeat_interleave(group, dim=0))
        start += length


def _block_lengths(segments: Segments) -> list[int]:
    """A long run is cut up. Short ones share a block, since each block has a fixed cost."""
    lengths: list[int] = []
    room = 0
    for queries, keys in zip(segments.queries, segments.keys, strict=True):
        if keys <= room:
            lengths[-1] += queries
            room -= keys
        else:
            lengths += [min(BLOCK_TOKENS, queries - start) for start in range(0, queries, BLOCK_TOKENS)]
            room = BLOCK_TOKENS - keys
    return lengths


def _by_key_head(heads: Tensor, key_heads: int) -> Tensor:
    """A view as [key heads, tokens, group, size]. The queries of a group then go into one product."""
    return torch.unflatten(heads, 1, (key_heads, -1)).transpose(0, 1)


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, blocks: list[_Block], scale: float) -> Tensor:
        result = query.new_empty(query.shape)
        queries, outputs = (_by_key_head(part, key.shape[1]) for part in (query, result))
        keys, values = (part.transpose(0, 1).contiguous() for part in (key, value))
        kept = []
        for block in blocks:
            asking = queries[:, block.queries].flatten(1, 2)
            weights = torch.baddbmm(block.mask, asking, keys[:, block.keys].mT, alpha=scale).softmax(dim=2)
            outputs[:, block.queries] = weights.bmm(values[:, block.keys]).unflatten(1, (-1, queries.shape[2]))
            if any(ctx.needs_input_grad):
                kept += [asking, weights]
        ctx.blocks, ctx.scale = blocks, scale
        ctx.save_for_backward(keys, values, *kept)
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        keys, values, *kept = ctx.saved_tensors
        to_query = upstream[0].new_empty(upstream[0].shape)
        arriving, to_queries = (_by_key_head(part, len(keys)) for part in (upstream[0], to_query))
        to_keys, to_values = torch.zeros_like(keys), torch.zeros_like(values)
        for block, asking, weights in zip(ctx.blocks, kept[::2], kept[1::2], strict=True):
            to_output = arriving[:, block.queries].flatten(1, 2)
            to_scores = torch._softmax_backward_data(to_output.bmm(values[:, block.keys].mT), weights, 2, keys.dtype)
            to_queries[:, block.queries] = to_scores.bmm(keys[:, block.keys]).unflatten(1, (-1, arriving.shape[2]))
            to_keys[:, block.keys].add_(to_scores.mT.bmm(asking), alpha=ctx.scale)
            to_values[:, block.keys].add_(weights.mT.bmm(to_output))
        return to_query.mul_(ctx.scale), to_keys.transpose(0, 1), to_values.transpose(0, 1), None, None
