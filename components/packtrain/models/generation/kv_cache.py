"""The KV cache. Each slot holds the keys and values of one sequence, from its first token."""

import math
from abc import ABC, abstractmethod
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from packtrain.distributed import hardware
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attention, SeqLens, Window, flash_attention_varlen

CPU_GROWTH_TOKENS = 16


class KVCache(ABC):
    _layers: list[Tensor]  # each is [key or value, slot, ...]

    def prefill(self, packed: Attention, slots: Tensor, positions: Tensor) -> Attention:
        """Wrap the attention of packed prompts, so that it also caches each token's key and value."""

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._write(layer, slots, positions, key, value)
            return packed(layer, query, key, value, scale, window)

        return attend

    def copy_slots(self, source: int | Tensor, target: int | Tensor) -> None:
        for kv in self._layers:
            kv[:, target] = kv[:, source]

    @abstractmethod
    def decode(self, positions: Tensor) -> Attention:
        """Return the attention for one new token in each of the first `len(positions)` slots."""

    @abstractmethod
    def _write(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        """Store keys and values of shape [tokens, heads, head_dim]."""


class DenseKVCache(KVCache):
    """Holds [key or value, slot, head, position, head_dim], and reads every position with two matmuls.

    On a CPU it grows as the answers do, since a matmul would copy a slice of it. On a GPU its size is static: a CUDA
    graph needs that, and asking for the longest position is a host sync.
    """

    def __init__(self, dims: ModelDims, slots: int, max_prompt: int, max_new: int, like: Tensor) -> None:
        self._length = max_prompt if hardware.on_cpu(like) else max_prompt + max_new
        shape = 2, slots, dims.num_kv_heads, self._length, dims.head_dim
        self._layers = [like.new_zeros(shape) for _ in range(dims.num_layers)]

    def decode(self, positions: Tensor) -> Attention:
        if hardware.on_cpu(positions):
            self._grow_to(int(positions.max()) + 1)
        slots, columns = (torch.arange(size, device=positions.device) for size in (len(positions), self._length))
        distance = (positions[:, None] - columns)[:, None, None]
        masked = cache(lambda window: (distance < 0) | (distance >= window) if window else distance < 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._write(layer, slots, positions, key, value)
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

    def _write(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self._layers[layer][:, slots, :, positions] = torch.stack([key, value], dim=1)


class FlashKVCache(KVCache):
    """Holds [key or value, slot, position, head, head_dim]. Flash attention reads a slot only as far as it is full."""

    def __init__(self, dims: ModelDims, slots: int, max_prompt: int, max_new: int, like: Tensor) -> None:
        self._length = max_prompt + max_new
        self._layers = list(like.new_zeros(dims.num_layers, 2, slots, self._length, dims.num_kv_heads, dims.head_dim))

    def decode(self, positions: Tensor) -> Attention:
        bounds = torch.arange(len(positions) + 1, device=positions.device)
        seqused_k = (positions + 1).int()
        seqlens = SeqLens(bounds.int(), 1), SeqLens(bounds.int() * self._length, self._length)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._write(layer, bounds[:-1], positions, key, value)
            keys, values = self._layers[layer][:, : len(positions)].flatten(1, 2)
            return flash_attention_varlen((query, keys, values), seqlens, scale, window, seqused_k)

        return attend

    def _write(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self._layers[layer][:, slots, positions] = torch.stack([key, value])


def new_kv_cache(engine: Engine, slots: int, max_prompt: int, max_new: int) -> KVCache:
    kind = FlashKVCache if FastPath.FLASH in engine.paths else DenseKVCache
    return kind(engine.dims, slots, max_prompt, max_new, like=torch.empty(0, dtype=engine.dtype, device=engine.device))
