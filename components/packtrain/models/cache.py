"""The keys and values of the sequences that are being decoded, allocated once."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from packtrain.models.attention import Attend, Runs, flash
from packtrain.models.sizes import Sizes


class Cache:
    """Each slot holds one sequence, from its first token."""

    def __init__(self, sizes: Sizes, slots: int, length: int, dtype: torch.dtype, device: torch.device) -> None:
        shape = sizes.layers, 2, slots, length, sizes.key_heads, sizes.head_size
        self._stored = torch.zeros(shape, dtype=dtype, device=device)
        self._length = length

    def filling(self, packed: Attend, slots: Tensor, positions: Tensor) -> Attend:
        """Attention for a packed row of prompts that also stores each token's key and value."""

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, slots * self._length + positions, key, value)
            return packed(layer, query, key, value, scale)

        return attend

    def extending(self, positions: Tensor) -> Attend:
        """Attention for one new token in each of the first `len(positions)` slots."""
        count, places = len(positions), self._places(positions)
        # A GPU would have to be waited for, and a graph would keep the first step's answer.
        used = int(positions.max()) + 1 if positions.is_cpu else self._length
        visible = (torch.arange(used, device=positions.device) <= positions[:, None])[:, None, None]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, places, key, value)
            keys, values = self._stored[layer, :, :count, :used].transpose(2, 3)
            # Query heads that share a key head go in as one short sequence, so the cache is read only once.
            grouped = query.unflatten(1, (key.shape[1], -1))
            return scaled_dot_product_attention(grouped, keys, values, attn_mask=visible, scale=scale).flatten(1, 2)

        return attend

    def move(self, source: int, target: int) -> None:
        self._stored[:, :, target] = self._stored[:, :, source]

    def _places(self, positions: Tensor) -> Tensor:
        return torch.arange(len(positions), device=positions.device) * self._length + positions

    def _store(self, layer: int, places: Tensor, key: Tensor, value: Tensor) -> None:
        keys, values = self._stored[layer].flatten(1, 2)
        keys.index_copy_(0, places, key)
        values.index_copy_(0, places, value)


class FlashCache(Cache):
    """Reads each slot only as far as it is filled."""

    def extending(self, positions: Tensor) -> Attend:
        places, used = self._places(positions), (positions + 1).int()
        bounds = torch.arange(len(positions) + 1, dtype=torch.int32, device=positions.device)
        runs = Runs(bounds, 1), Runs(bounds * self._length, self._length)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, places, key, value)
            keys, values = self._stored[layer, :, : len(positions)].flatten(1, 2)
            return flash(query, keys, values, *runs, scale, used)

        return attend
