"""cuDNN's fused attention for long segments, where on an H100 it is about 1.5 times as fast as torch's flash attention.

cuDNN builds a plan for each shape and layout, which can take a second. So a segment is padded at its end to one of a
few lengths, which causal attention hides from its real tokens. Its variable-length form would need no padding, but
torch 2.13 keeps that turned off: it has planned anew at every call, and its backward pass has read out of bounds.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from packtrain.errors import KernelFailed, first_line, is_out_of_memory
from packtrain.models.ops.attention import FlashAttention, Segments, SeqLens, Window, flash_attention_varlen
from packtrain.progress import Slowdown, report_slowdowns, say

MIN_LENGTH = 2048  # a shorter segment gains less than a call of its own costs
MIN_PADDED = 256  # whole tiles: cuDNN's backward pass has given NaN on a partial one
RELATIVE_TIME = 0.7  # cuDNN's of flash attention's, by published rates on an H100
COPY_COST = 512  # cutting up and joining a micro-batch takes as long as this much more of a length, for every token

_FAILED = "cuDNN attention failed: set `PACKTRAIN_SKIP_PATHS=cudnn`."
_SLOWDOWN = Slowdown("cudnn", "cuDNN attention", "it raised an error", "Report it with the step's log.")

_failed = threading.Event()


def suits_cudnn(device: torch.device, dtype: torch.dtype, head_dim: int) -> bool:
    """Only Hopper and data-centre Blackwell have the faster kernels. AMD's GPUs also report a capability of 9."""
    if device.type != "cuda" or torch.version.hip or dtype != torch.bfloat16 or head_dim not in (64, 128):
        return False
    return torch.cuda.get_device_capability(device)[0] in (9, 10)


def padded_length(length: int) -> int:
    """Round up to one of eight lengths in each doubling."""
    step = max(MIN_PADDED, 2 ** (length - 1).bit_length() // 16)
    return -(-length // step) * step


class _Piece(NamedTuple):
    """One segment for cuDNN, or the neighbouring segments that are left to one call of flash attention."""

    queries: int
    keys: int
    seqlens: list[SeqLens] | None  # flash attention's


class CudnnAttention:
    """Gives cuDNN the long segments with no shared prompt, if that saves time, and flash attention the rest."""

    def __init__(self, segments: Segments) -> None:
        self._segments, self._flash = segments, FlashAttention(segments)
        lengths = list(zip(segments.query_lens, segments.key_lens, strict=True))
        chosen = [q for q, k in lengths if q == k and q >= MIN_LENGTH and not _failed.is_set()]
        saved = sum(length**2 - RELATIVE_TIME * padded_length(length) ** 2 for length in chosen)
        self._longest = max(chosen, default=0) if saved > COPY_COST * sum(segments.query_lens) else 0
        self._uniform = set(lengths) == {(padded_length(self._longest),) * 2}
        self._pieces = list(_cut(lengths, chosen, segments.device)) if self._longest else []

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        if not self._longest or (window and window < self._longest):
            return self._flash(layer, query, key, value, scale, window)
        if self._uniform:  # a batch as it lies in memory
            return _attend([_aligned(part) for part in (query, key, value)], self._longest, scale)
        qkv = query, self._segments.expand_kv(key), self._segments.expand_kv(value)
        if len(self._pieces) == 1:  # splitting and joining would each copy it
            return _attend_piece(self._pieces[0], qkv, scale, window)
        queries, keys = [piece.queries for piece in self._pieces], [piece.keys for piece in self._pieces]
        parts = zip(self._pieces, qkv[0].split(queries), qkv[1].split(keys), qkv[2].split(keys), strict=True)
        return torch.cat([_attend_piece(piece, own, scale, window) for piece, *own in parts])


def _cut(lengths: Sequence[tuple[int, int]], chosen: Sequence[int], device: torch.device) -> Iterator[_Piece]:
    for for_cudnn, run in groupby(lengths, lambda pair: pair[0] == pair[1] and pair[0] in chosen):
        if for_cudnn:
            yield from (_Piece(queries, keys, None) for queries, keys in run)
        else:
            query_lens, key_lens = zip(*run, strict=True)
            yield _Piece(sum(query_lens), sum(key_lens), [SeqLens.of(each, device) for each in (query_lens, key_lens)])


def _attend_piece(piece: _Piece, qkv: Sequence[Tensor], scale: float, window: Window) -> Tensor:
    """Every piece is copied, since one view would keep the whole of the inputs for the backward pass as well."""
    if piece.seqlens:
        return flash_attention_varlen([part.clone() for part in qkv], piece.seqlens, scale, window)
    length = padded_length(piece.queries)
    zero = qkv[0].new_zeros(())
    padded = [torch.cat([part, zero.expand(length - len(part), *part.shape[1:])]) for part in qkv]
    return _attend(padded, length, scale)[: piece.queries]


def _aligned(heads: Tensor) -> Tensor:
    """A slice of the joined projections will do. cuDNN does not check that each token starts at 16 bytes."""
    if heads.stride()[1:] == (heads.shape[2], 1) and heads.stride(0) % 8 == heads.storage_offset() % 8 == 0:
        return heads
    return heads.clone(memory_format=torch.contiguous_format)


def _attend(qkv: Sequence[Tensor], length: int, scale: float) -> Tensor:
    function: Any = _Causal
    output: Tensor = function.apply(*(part.unflatten(0, (-1, length)) for part in qkv), scale)
    return output.flatten(end_dim=1)


@contextmanager
def _never_after_failing() -> Iterator[None]:
    """A plan that cannot be built leaves a null pointer in torch's cache, which the next call would follow."""
    if _failed.is_set():
        raise KernelFailed(_FAILED)
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        _failed.set()
        say(f"  Warning: cuDNN attention failed: {first_line(error)}", every_rank=True)
        report_slowdowns([_SLOWDOWN])
        raise KernelFailed(_FAILED) from error


class _Causal(torch.autograd.Function):
    """Calls the operators, since SDPA is told to avoid cuDNN. All tensors are [segments, length, heads, head_dim]."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        qkv = [part.transpose(1, 2) for part in (query, key, value)]
        with _never_after_failing():  # logsumexp even with no backward pass, which would otherwise be another plan
            output, logsumexp, *_, seed, offset, _ = torch.ops.aten._scaled_dot_product_cudnn_attention(
                *qkv, attn_bias=None, compute_log_sumexp=True, is_causal=True, scale=scale
            )
        ctx.save_for_backward(*qkv, output, logsumexp, seed, offset)
        ctx.scale = scale
        attended: Tensor = output.transpose(1, 2)
        return attended

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        # A plan keeps the strides of the first gradient that it sees, and torch's cache does not tell others apart.
        grad, saved = grad_outputs[0].contiguous().transpose(1, 2), ctx.saved_tensors
        unused = dict.fromkeys(("attn_bias", "cum_seq_q", "cum_seq_k"))
        length = grad.shape[2]
        with _never_after_failing():
            grads = torch.ops.aten._scaled_dot_product_cudnn_attention_backward(
                grad, *saved, **unused, max_q=length, max_k=length, dropout_p=0.0, is_causal=True, scale=ctx.scale
            )
        return *(part.transpose(1, 2) for part in grads), None
