"""Blocked attention for a CPU: matmuls over the small blocks of the mask that are not empty.

At ordinary lengths torch's own CPU kernel computes the half that causality masks, and its backward pass takes
several times as long as these matmuls.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from packtrain.models.ops.attention import Attention, SdpaAttention, Segments, Window

BLOCK_TOKENS = 96
KEY_STEP = 16  # oneDNN compiles a kernel for each new shape, so shapes are made to repeat
MAX_KEYS = 1024  # the attention weights are kept for the backward pass, so memory grows with the square of this


class _Block(NamedTuple):
    queries: slice
    keys: slice
    mask: Tensor  # to add: [queries * group, keys]


def blocked_attention(segments: Segments) -> Attention:
    return _BlockedAttention(segments) if max(segments.key_lens) <= MAX_KEYS else SdpaAttention(segments)


class _BlockedAttention:
    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._blocks: dict[Window, list[_Block]] = {}

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        if window not in self._blocks:
            self._blocks[window] = list(_blocks(self._segments, query.shape[1] // key.shape[1], query.dtype, window))
        expand = self._segments.expand_kv
        function: Any = _BlockedFunction
        output: Tensor = function.apply(query, expand(key), expand(value), self._blocks[window], scale)
        return output


def _blocks(segments: Segments, group: int, dtype: torch.dtype, window: Window) -> Iterator[_Block]:
    queries, keys = torch.tensor(segments.query_lens), torch.tensor(segments.key_lens)
    first_key = (keys.cumsum(0) - keys).repeat_interleave(queries)
    own_key = torch.arange(len(first_key)) + (keys - queries).cumsum(0).repeat_interleave(queries)
    if window:
        first_key = first_key.maximum(own_key - window + 1)
    start = 0
    for length in _block_lengths(segments):
        first, own = first_key[start : start + length, None], own_key[start : start + length, None]
        stop = int(own[-1]) + 1
        visible = slice(max(0, stop - KEY_STEP * math.ceil((stop - int(first[0])) / KEY_STEP)), stop)
        columns = torch.arange(visible.start, visible.stop)
        mask = torch.where((columns < first) | (columns > own), -torch.inf, 0).to(dtype)
        yield _Block(slice(start, start + length), visible, mask.repeat_interleave(group, dim=0))
        start += length


def _block_lengths(segments: Segments) -> list[int]:
    """A long segment is cut up. Short ones share a block, since each block has a fixed cost."""
    lengths: list[int] = []
    room = 0
    for queries, keys in zip(segments.query_lens, segments.key_lens, strict=True):
        if keys <= room:
            lengths[-1] += queries
            room -= keys
        else:
            lengths += [min(BLOCK_TOKENS, queries - start) for start in range(0, queries, BLOCK_TOKENS)]
            room = BLOCK_TOKENS - keys
    return lengths


def _by_kv_head(heads: Tensor, kv_heads: int) -> Tensor:
    """View as [kv_heads, tokens, group, head_dim], so that the queries of a group go into one matmul."""
    return torch.unflatten(heads, 1, (kv_heads, -1)).transpose(0, 1)


class _BlockedFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, blocks: list[_Block], scale: float) -> Tensor:
        result = query.new_empty(query.shape)
        queries, outputs = (_by_kv_head(part, key.shape[1]) for part in (query, result))
        keys, values = (part.transpose(0, 1).contiguous() for part in (key, value))
        saved = []
        for block in blocks:
            q = queries[:, block.queries].flatten(1, 2)
            weights = torch.baddbmm(block.mask, q, keys[:, block.keys].mT, alpha=scale).softmax(dim=2)
            outputs[:, block.queries] = weights.bmm(values[:, block.keys]).unflatten(1, (-1, queries.shape[2]))
            if any(ctx.needs_input_grad):
                saved += [q, weights]
        ctx.blocks, ctx.scale = blocks, scale
        ctx.save_for_backward(keys, values, *saved)
        return result

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        keys, values, *saved = ctx.saved_tensors
        grad_query = grad_outputs[0].new_empty(grad_outputs[0].shape)
        d_outputs, d_q = (_by_kv_head(part, len(keys)) for part in (grad_outputs[0], grad_query))
        d_k, d_v = torch.zeros_like(keys), torch.zeros_like(values)
        for block, q, weights in zip(ctx.blocks, saved[::2], saved[1::2], strict=True):
            d_out = d_outputs[:, block.queries].flatten(1, 2)
            d_scores = torch._softmax_backward_data(d_out.bmm(values[:, block.keys].mT), weights, 2, keys.dtype)
            d_q[:, block.queries] = d_scores.bmm(keys[:, block.keys]).unflatten(1, (-1, d_outputs.shape[2]))
            d_k[:, block.keys].add_(d_scores.mT.bmm(q), alpha=ctx.scale)
            d_v[:, block.keys].add_(weights.mT.bmm(d_out))
        return grad_query.mul_(ctx.scale), d_k.transpose(0, 1), d_v.transpose(0, 1), None, None
