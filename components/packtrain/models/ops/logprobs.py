"""The logprobs of target tokens, by a chunked LM head that never holds a whole micro-batch's logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.models.ops.fused_lora import Operation
from packtrain.models.ops.kernels import Kernels
from packtrain.models.ops.kernels_eager import EAGER
from packtrain.models.token_rows import RowChange

CPU_CHUNK_TOKENS = 256
GPU_CHUNK_TOKENS = 1024
VOCAB_SLICE = 8192  # of a trained head's backward pass


@dataclass(frozen=True)
class AdaptedHead:
    """A frozen LM head, of which a few rows are trained."""

    base: FrozenLinear
    change: RowChange

    def __call__(self, hidden_states: Tensor) -> Tensor:
        return self.change.add_to_logits(self.base(hidden_states), hidden_states)


def chunk_size(hidden_states: Tensor) -> int:
    return CPU_CHUNK_TOKENS if hardware.on_cpu(hidden_states) else GPU_CHUNK_TOKENS


def target_logprobs(
    hidden_states: Tensor, lm_head: Operation, targets: Tensor, temperature: float, kernels: Kernels = EAGER
) -> Tensor:
    """Map hidden states [tokens, hidden_size] and targets [tokens] to logprobs [tokens]."""
    if isinstance(lm_head, nn.Linear):
        trained: Callable[..., Tensor] = _TrainedHeadLogprobs.apply
        return trained(hidden_states, lm_head.weight, lm_head.bias, targets[:, None], temperature, kernels)
    size = chunk_size(hidden_states)
    chunks = zip(hidden_states.split(size), targets[:, None].split(size), strict=True)
    return torch.cat([_chunk_logprobs(states, lm_head, tokens, temperature, kernels) for states, tokens in chunks])


def _chunk_logprobs(
    states: Tensor, lm_head: Operation, targets: Tensor, temperature: float, kernels: Kernels
) -> Tensor:
    frozen: Callable[..., Tensor] = _FrozenHeadLogprobs.apply
    if isinstance(lm_head, AdaptedHead):
        change = lm_head.change
        return frozen(states, lm_head.base, targets, temperature, kernels, change.ids, change.of_logits(states))
    if isinstance(lm_head, FrozenLinear):
        return frozen(states, lm_head, targets, temperature, kernels, None, None)
    logprobs: Tensor = checkpoint(_unfused_logprobs, states, lm_head, targets, temperature, use_reentrant=False)
    return logprobs


def _unfused_logprobs(hidden_states: Tensor, lm_head: Operation, targets: Tensor, temperature: float) -> Tensor:
    """Leave the gradient to autograd, for an LM head that is more than a matmul."""
    return (lm_head(hidden_states).float() / temperature).log_softmax(dim=1).gather(1, targets).squeeze(1)


class _FrozenHeadLogprobs(torch.autograd.Function):
    """Computes each token's gradient in the forward pass, so that its logits are neither kept nor recomputed."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden_states: Tensor,
        lm_head: FrozenLinear,
        targets: Tensor,
        temperature: float,
        kernels: Kernels,
        columns: Tensor | None,
        added: Tensor | None,
    ) -> Tensor:
        """`added` [tokens, columns] is added to those columns of the logits."""
        logits = lm_head.forward(hidden_states)
        if columns is not None and added is not None:
            logits.index_add_(1, columns, added)
        if not any(ctx.needs_input_grad):
            return kernels.selective_log_softmax(logits, targets, temperature)[0].squeeze(1)
        logprobs, of_logits = kernels.softmax_gradient(logits, targets, temperature)
        of_added = None if columns is None else of_logits[:, columns].float() / -temperature
        ctx.save_for_backward(lm_head.grad_input(of_logits).float() / -temperature, of_added)
        return logprobs.squeeze(1)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        of_states, of_added = (None if each is None else grad_outputs[0][:, None] * each for each in ctx.saved_tensors)
        return of_states, None, None, None, None, None, of_added


class _TrainedHeadLogprobs(torch.autograd.Function):
    """Recomputes the logits in the backward pass by slices of the vocabulary, each for all tokens.

    So each row of the weight's gradient is one matmul. By chunks of tokens, the whole matrix would be summed each time.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        temperature: float,
        kernels: Kernels,
    ) -> Tensor:
        chunks = zip(states.split(chunk_size(states)), targets.split(chunk_size(states)), strict=True)
        found = [kernels.selective_log_softmax(linear(x, weight, bias), tokens, temperature) for x, tokens in chunks]
        logprobs, logsumexp = map(torch.cat, zip(*found, strict=True))
        ctx.save_for_backward(states, weight, bias, targets, logprobs, logsumexp)
        ctx.temperature, ctx.kernels = temperature, kernels
        return logprobs.squeeze(1)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, bias, targets, logprobs, logsumexp = ctx.saved_tensors
        scale = grad_outputs[0][:, None] / -ctx.temperature
        of_states = torch.zeros_like(states, dtype=torch.float32)
        of_weight = torch.empty_like(weight)
        of_bias = None if bias is None else torch.empty_like(bias)
        for start in range(0, len(weight), VOCAB_SLICE):
            rows = slice(start, start + VOCAB_SLICE)
            logits = linear(states, weight[rows], None if bias is None else bias[rows])
            of_logits = ctx.kernels.logits_gradient(
                logits, targets - start, logprobs, logsumexp, scale, ctx.temperature
            )
            of_states += of_logits @ weight[rows]
            torch.mm(of_logits.T, states, out=of_weight[rows])
            if of_bias is not None:
                of_bias[rows] = of_logits.sum(dim=0)
        return of_states, of_weight, of_bias, None, None, None
