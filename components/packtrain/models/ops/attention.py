"""Which tokens of a packed row see which, and two ways to compute it. No mask over the whole row is ever built."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from packtrain.distributed.hardware import to_device
from packtrain.types import Example

Window = int | None  # how many keys a query sees at most, its own among them


class Attend(Protocol):
    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window, /
    ) -> Tensor:
        """All are [tokens, heads, size], and so is the result. Several query heads may share a key head."""


class Tokens(NamedTuple):
    """What one pass through the layers is given."""

    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    attend: Attend
    read: Tensor | None = None  # the tokens whose last states are wanted; None is all
    recompute: bool = False  # keep only each layer's input for the backward pass


class Segments:
    """A row as runs of queries. Each sees a run of keys causally, and its last query is its last key.

    A prompt with several answers is a run of its own, and its keys are repeated before each answer's. So the
    row's mask is a line of blocks, and kernels that know only variable lengths can share a prompt.
    """

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self.device = device
        self.queries: list[int] = []  # each run's length
        self.keys: list[int] = []
        order: list[int] = []
        start = 0
        for example in examples:
            runs = [example.tokens] if len(example.answers) <= 1 else map(len, [example.prompt, *example.answers])
            prefix = range(0)
            for length in runs:
                own = range(start, start + length)
                self.queries.append(length)
                self.keys.append(len(prefix) + length)
                order += [*prefix, *own]
                prefix, start = prefix or own, own.stop
        self._order = to_device(order, device) if len(order) > start else None

    @property
    def links(self) -> int:
        """The pairs of a query and a key that it sees."""
        return sum(q * (k - q) + q * (q + 1) // 2 for q, k in zip(self.queries, self.keys, strict=True))

    def spread(self, keys: Tensor) -> Tensor:
        """From the row's order to that of the runs of keys."""
        return keys if self._order is None else keys.index_select(0, self._order)


class PlainAttention:
    """One call for each run."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._masks: dict[Window, list[Tensor | None]] = {}

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        segments, group = self._segments, query.shape[1] // key.shape[1]
        # Repeated here: with `enable_gqa` and a mask, a GPU would take the kernel whose memory is quadratic.
        keys, values = (segments.spread(part).repeat_interleave(group, 1).split(segments.keys) for part in (key, value))
        if window not in self._masks:
            self._masks[window] = [
                self._mask(*run, window) for run in zip(segments.queries, segments.keys, strict=True)
            ]
        outputs = []
        for mask, *parts in zip(self._masks[window], query.split(segments.queries), keys, values, strict=True):
            q, k, v = (part.transpose(0, 1)[None] for part in parts)
            output = scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None, scale=scale)
            outputs.append(output[0].transpose(0, 1))
        return torch.cat(outputs)

    def _mask(self, queries: int, keys: int, window: Window) -> Tensor | None:
        window = min(window or keys, keys)
        if queries == keys == window:
            return None
        seen = torch.ones(queries, keys, dtype=torch.bool, device=self._segments.device)
        return seen.tril_(keys - queries).triu_(keys - queries - window + 1)


class FlashAttention:
    """The whole row in one call, on a GPU."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._queries, self._keys = (Runs.of(lengths, segments.device) for lengths in (segments.queries, segments.keys))

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        spread = self._segments.spread
        return flash(query, spread(key), spread(value), self._queries, self._keys, scale, window)


class Runs(NamedTuple):
    bounds: Tensor  # [runs + 1]
    longest: int

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "Runs":
        return cls(to_device([0, *accumulate(lengths)], device, torch.int32), max(lengths))


def flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Runs,
    keys: Runs,
    scale: float,
    window: Window,
    used: Tensor | None = None,
) -> Tensor:
    """The operator behind `torch.nn.attention.varlen`, whose own arguments still change between releases.

    Its causal mask is aligned at the runs' ends. `used` shortens each run of keys.
    """
    lengths = queries.bounds, keys.bounds, queries.longest, keys.longest
    sliding = {"window_size_left": window - 1, "window_size_right": 0} if window and window < keys.longest else {}
    output: Tensor = torch.ops.aten._flash_attention_forward(
        query,
        key,
        value,
        *lengths,
        dropout_p=0.0,
        is_causal=True,
        return_debug_mask=False,
        scale=scale,
        seqused_k=used,
        **sliding,
    )[0]
    return output
