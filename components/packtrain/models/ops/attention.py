"""Causal attention over a packed micro-batch, by SDPA or flash attention. No mask over all its tokens is built."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from packtrain.distributed.hardware import to_device
from packtrain.types import Example

Window = int | None  # a sliding window: the most keys that a query sees, its own among them


class Attention(Protocol):
    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        """The inputs and the result are [tokens, heads, head_dim]. Several query heads may share a KV head."""


class ModelInput(NamedTuple):
    input_ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    attention: Attention
    output_indices: Tensor | None = None  # the tokens whose last hidden states are wanted; None is all
    checkpointed: bool = False  # activation checkpointing: keep only each layer's input for the backward pass


class Segments:
    """Splits a micro-batch into segments of queries, each of which attends causally to one segment of keys.

    A prompt with several answers is a segment of its own, and its keys are repeated before each answer's. So the mask
    is block-diagonal, and variable-length kernels can share a prefix.
    """

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self.device = device
        self.query_lens: list[int] = []
        self.key_lens: list[int] = []
        key_order: list[int] = []
        start = 0
        for example in examples:
            lengths = [example.tokens] if len(example.answers) <= 1 else map(len, [example.prompt, *example.answers])
            prefix = range(0)
            for length in lengths:
                own = range(start, start + length)
                self.query_lens.append(length)
                self.key_lens.append(len(prefix) + length)
                key_order += [*prefix, *own]
                prefix = prefix or own
                start = own.stop
        self._key_order = to_device(key_order, device) if len(key_order) > start else None

    @property
    def query_key_pairs(self) -> int:
        return sum(q * (k - q) + q * (q + 1) // 2 for q, k in zip(self.query_lens, self.key_lens, strict=True))

    def expand_kv(self, kv: Tensor) -> Tensor:
        """Repeat a shared prompt's keys or values before each of its answers'."""
        return kv if self._key_order is None else kv.index_select(0, self._key_order)


class SdpaAttention:
    """Calls torch's scaled dot-product attention once for each segment."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._masks: dict[Window, list[Tensor | None]] = {}

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        query_lens, key_lens = self._segments.query_lens, self._segments.key_lens
        # Repeated here: with `enable_gqa` and a mask, a GPU would take the kernel whose memory is quadratic.
        group = query.shape[1] // key.shape[1]
        keys, values = (self._segments.expand_kv(kv).repeat_interleave(group, 1).split(key_lens) for kv in (key, value))
        if window not in self._masks:
            self._masks[window] = [self._mask(*lengths, window) for lengths in zip(query_lens, key_lens, strict=True)]
        outputs = []
        for mask, *parts in zip(self._masks[window], query.split(query_lens), keys, values, strict=True):
            q, k, v = (part.transpose(0, 1)[None] for part in parts)
            output = scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None, scale=scale)
            outputs.append(output[0].transpose(0, 1))
        return torch.cat(outputs)

    def _mask(self, query_len: int, key_len: int, window: Window) -> Tensor | None:
        window = min(window or key_len, key_len)
        if query_len == key_len == window:
            return None
        mask = torch.ones(query_len, key_len, dtype=torch.bool, device=self._segments.device)
        return mask.tril_(key_len - query_len).triu_(key_len - query_len - window + 1)


class FlashAttention:
    """Computes the whole micro-batch in one variable-length call, on a GPU."""

    def __init__(self, segments: Segments) -> None:
        self._expand = segments.expand_kv
        self._seqlens = [SeqLens.of(lengths, segments.device) for lengths in (segments.query_lens, segments.key_lens)]

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        return flash_attention_varlen((query, self._expand(key), self._expand(value)), self._seqlens, scale, window)


class SeqLens(NamedTuple):
    cu_seqlens: Tensor  # [segments + 1]
    max_seqlen: int

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "SeqLens":
        return cls(to_device([0, *accumulate(lengths)], device, torch.int32), max(lengths))


def flash_attention_varlen(
    qkv: Sequence[Tensor], seqlens: Sequence[SeqLens], scale: float, window: Window, seqused_k: Tensor | None = None
) -> Tensor:
    """Call the operator behind `torch.nn.attention.varlen`, whose own arguments still change between releases.

    The causal mask is aligned at the segments' ends. `seqused_k` shortens each segment of keys.
    """
    q, k = seqlens
    lengths = q.cu_seqlens, k.cu_seqlens, q.max_seqlen, k.max_seqlen
    sliding = {"window_size_left": window - 1, "window_size_right": 0} if window and window < k.max_seqlen else {}
    output: Tensor = torch.ops.aten._flash_attention_forward(
        *qkv,
        *lengths,
        dropout_p=0.0,
        is_causal=True,
        return_debug_mask=False,
        scale=scale,
        seqused_k=seqused_k,
        **sliding,
    )[0]
    return output
