"""The keys and values of the sequences that are being decoded. Each slot holds one, from its first token."""

import math
from abc import ABC, abstractmethod
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from packtrain.distributed import hardware
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attend, Runs, Window, flash

CPU_GROWTH_TOKENS = 16


class Cache(ABC):
    _layers: list[Tensor]  # each is [key or value, slot, ...]

    def filling(self, packed: Attend, slots: Tensor, positions: Tensor) -> Attend:
        """Attention for a packed row of prompts that also stores each token's key and value."""

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._store(layer, slots, positions, key, value)
            return packed(layer, query, key, value, scale, window)

        return attend

    def move(self, source: int | Tensor, target: int | Tensor) -> None:
        for stored in self._layers:
            stored[:, target] = stored[:, source]

    @abstractmethod
    def extending(self, positions: Tensor) -> Attend:
        """Attention for one new token in each of the first `len(positions)` slots."""

    @abstractmethod
    def _store(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        """key, value: [tokens, heads, size]."""


class PlainCache(Cache):
    """[key or value, slot, head, position, size], of which every position is read, by two products.

    On a CPU it grows as the answers do, since a product would copy a part of it. On a GPU its size is fixed: a graph
    needs that, and to ask for the longest position is to wait.
    """

    def __init__(self, sizes: ModelDims, slots: int, prompt: int, answer: int, like: Tensor) -> None:
        length = prompt if hardware.on_cpu(like) else prompt + answer
        self._layers = [like.new_zeros(2, slots, sizes.key_heads, length, sizes.head_size) for _ in range(sizes.layers)]

    def extending(self, positions: Tensor) -> Attend:
        if hardware.on_cpu(positions):
            self._grow_to(int(positions.max()) + 1)
        slots, columns = (torch.arange(size, device=positions.device) for size in (len(positions), self._length))
        ages = (positions[:, None] - columns)[:, None, None]
        unseen = cache(lambda window: (ages < 0) | (ages >= window) if window else ages < 0)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._store(layer, slots, positions, key, value)
            keys, values = self._layers[layer][:, : len(slots)]
            # Query heads that share a key head go in together, so the cache is read only once.
            scores = (query * scale).unflatten(1, (key.shape[1], -1)) @ keys.mT
            return torch.flatten(scores.masked_fill_(unseen(window), -torch.inf).softmax(dim=3) @ values, 1, 2)

        return attend

    @property
    def _length(self) -> int:
        return self._layers[0].shape[3]

    def _grow_to(self, length: int) -> None:
        if (more := CPU_GROWTH_TOKENS * math.ceil((length - self._length) / CPU_GROWTH_TOKENS)) > 0:
            for layer, stored in enumerate(self._layers):
                self._layers[layer] = pad(stored, (0, 0, 0, more))

    def _store(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self._layers[layer][:, slots, :, positions] = torch.stack([key, value], dim=1)


class FlashCache(Cache):
    """[key or value, slot, position, head, size]. Flash attention reads each slot only as far as it is filled."""

    def __init__(self, sizes: ModelDims, slots: int, prompt: int, answer: int, like: Tensor) -> None:
        self._length = prompt + answer
        self._layers = list(like.new_zeros(sizes.layers, 2, slots, self._length, sizes.key_heads, sizes.head_size))

    def extending(self, positions: Tensor) -> Attend:
        bounds, used = torch.arange(len(positions) + 1, device=positions.device), (positions + 1).int()
        runs = Runs(bounds.int(), 1), Runs(bounds.int() * self._length, self._length)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            self._store(layer, bounds[:-1], positions, key, value)
            keys, values = self._layers[layer][:, : len(positions)].flatten(1, 2)
            return flash(query, keys, values, *runs, scale, window, used)

        return attend

    def _store(self, layer: int, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor) -> None:
        self._layers[layer][:, slots, positions] = torch.stack([key, value])
