"""The KV cache. Each slot holds the keys and values of one sequence, from its first token."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from packtrain.distributed import hardware
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.generation.scheduler import CacheSize
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attention, SeqLens, Window, flash_attention_varlen

CPU_GROWTH_TOKENS = 16

Write = Callable[[int, Tensor, Tensor], None]  # stores a layer's keys and values, each [tokens, heads, head_dim]


class KVCache(ABC):
    REFILL_SHARE: ClassVar[float]  # of it is free before more prompts are prefilled

    def prefill(self, packed: Attention, slots: Tensor, positions: Tensor) -> Attention:
        """Wrap the attention of packed prompts, so that it also caches each token's key and value."""
        write = self._writer(slots, positions)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            write(layer, key, value)
            return packed(layer, query, key, value, scale, window)

        return attend

    @abstractmethod
    def reserve(self, sizes: Sequence[int], keep: bool) -> None:
        """Make room for so many tokens in each slot. Unless `keep`, what the slots hold may be lost."""

    @abstractmethod
    def copy_slot(self, source: int, target: int) -> None: ...

    @abstractmethod
    def decode(self, positions: Tensor) -> Attention:
        """Return the attention for one new token in each of the first `len(positions)` slots."""

    @abstractmethod
    def _writer(self, slots: Tensor, positions: Tensor) -> Write: ...


class DenseKVCache(KVCache):
    """Holds [key or value, slot, head, position, head_dim], and reads every position with two matmuls.

    On a CPU it grows as the answers do, since a matmul would copy a slice of it. On a GPU its size is static: a CUDA
    graph needs that, and asking for the longest position is a host sync.
    """

    REFILL_SHARE = 0.25

    def __init__(self, dims: ModelDims, size: CacheSize, like: Tensor) -> None:
        self._length = size.max_prompt if hardware.on_cpu(like) else size.max_length
        shape = 2, size.slots, dims.num_kv_heads, self._length, dims.head_dim
        self._layers = [like.new_zeros(shape) for _ in range(dims.num_layers)]

    def reserve(self, sizes: Sequence[int], keep: bool) -> None:
        """Every slot has room for the longest sequence."""

    def copy_slot(self, source: int, target: int) -> None:
        for kv in self._layers:
            kv[:, target] = kv[:, source]

    def decode(self, positions: Tensor) -> Attention:
        if hardware.on_cpu(positions):
            self._grow_to(int(positions.max()) + 1)
        slots, columns = (torch.arange(size, device=positions.device) for size in (len(positions), self._length))
        distance = (positions[:, None] - columns)[:, None, None]
        masked = cache(lambda window: (distance < 0) | (distance >= window) if window else distance < 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._write(slots, positions, layer, key, value)
            keys, values = self._layers[layer][:, : len(slots)]
            # Query heads that share a KV head go in together, so the cache is read only once.
            scores = (query * scale).unflatten(1, (key.shape[1], -1)) @ keys.mT
            return torch.flatten(scores.masked_fill_(masked(window), -torch.inf).softmax(dim=3) @ values, 1, 2)

        return attend

    def _grow_to(self, length: int) -> None:
        if (more := CPU_GROWTH_TOKENS * math.ceil((length - self._length) / CPU_GROWTH_TOKENS)) > 0:
            self._length += more
            for layer, kv in enumerate(self._layers):
                self._layers[layer] = pad(kv, (0, 0, 0, more))

    def _writer(self, slots: Tensor, positions: Tensor) -> Write:
        return partial(self._write, slots, positions)

    def _write(self, slots: Tensor, positions: Tensor, layer: int, key: Tensor, value: Tensor) -> None:
        self._layers[layer][:, slots, :, positions] = torch.stack([key, value], dim=1)


class PooledKVCache(KVCache):
    """Holds [layer, token, key or value, head, head_dim], where the slots lie end to end, each at a size of its own.

    Flash attention reads where a slot starts, and how full it is, from tensors, so slots can move under a CUDA graph.
    There is one spare layer, at either end in turn: compaction gathers each layer into its neighbour's place, and so
    copies it only once. Attention is given both places, and the slots' starts say which is meant.
    """

    REFILL_SHARE = 0.08

    def __init__(self, dims: ModelDims, size: CacheSize, like: Tensor) -> None:
        self._max_length = size.max_length
        self._rows = size.tokens + size.slots  # an idle slot needs one to write to
        self._pool = like.new_zeros(dims.num_layers + 1, self._rows, 2, dims.num_kv_heads, dims.head_dim)
        self._layers = [self._pool[layer : layer + 2].flatten(0, 1).unbind(1) for layer in range(dims.num_layers)]
        self._shift = 0  # 1 while the spare layer is the first
        self._bounds = [0] * (size.slots + 1)  # of the slots, within a layer
        self._query_bounds = torch.arange(size.slots + 1, dtype=torch.int32, device=like.device)
        self._key_bounds = torch.full_like(self._query_bounds, 2 * self._rows)

    def reserve(self, sizes: Sequence[int], keep: bool) -> None:
        sizes = [max(size, 1) for size in sizes]
        before, self._bounds = self._bounds, [0, *accumulate(sizes)]
        on_device = partial(hardware.to_device, device=self._pool.device)
        if keep:
            total = self._bounds[-1]
            moves = on_device([old - new for old, new in zip(before, self._bounds, strict=True)][:-1])
            sources = moves.repeat_interleave(on_device(sizes), output_size=total)
            self._compact(sources.add_(torch.arange(total, device=moves.device)).clamp_(max=self._rows - 1))
        self._key_bounds[:-1] = on_device(self._bounds[:-1]) + self._shift * self._rows

    def copy_slot(self, source: int, target: int) -> None:
        layers = self._pool[self._shift :][: len(self._layers)]
        held, room = (layers[:, self._bounds[slot] : self._bounds[slot + 1]] for slot in (source, target))
        room[:, : held.shape[1]] = held[:, : room.shape[1]]

    def decode(self, positions: Tensor) -> Attention:
        """`positions` is for every slot."""
        write = partial(self._write, self._key_bounds[:-1] + positions)
        seqused_k = (positions + 1).int()
        seqlens = SeqLens(self._query_bounds, 1), SeqLens(self._key_bounds, self._max_length)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            write(layer, key, value)
            return flash_attention_varlen((query, *self._layers[layer]), seqlens, scale, window, seqused_k)

        return attend

    def _compact(self, sources: Tensor) -> None:
        layers = range(len(self._layers))
        for layer in layers if self._shift else reversed(layers):
            old, new = self._pool[layer + self._shift], self._pool[layer + 1 - self._shift]
            torch.index_select(old, 0, sources, out=new[: len(sources)])
        self._shift = 1 - self._shift

    def _writer(self, slots: Tensor, positions: Tensor) -> Write:
        return partial(self._write, self._key_bounds[slots] + positions)

    def _write(self, rows: Tensor, layer: int, key: Tensor, value: Tensor) -> None:
        keys, values = self._layers[layer]
        keys[rows], values[rows] = key, value


def is_pooled(engine: Engine) -> bool:
    return FastPath.FLASH in engine.paths


def new_kv_cache(engine: Engine, size: CacheSize) -> KVCache:
    kind = PooledKVCache if is_pooled(engine) else DenseKVCache
    return kind(engine.dims, size, like=torch.empty(0, dtype=engine.dtype, device=engine.device))
