"""The log-probabilities of given tokens, without ever holding a whole row's logits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.models.ops.frozen_linear import Matrix
from packtrain.models.ops.fused_lora import Operation

CPU_CHUNK_TOKENS = 256
CPU_STRIP_TOKENS = 8  # of a chunk: their logits stay in a core's cache through all the passes over them
GPU_CHUNK_TOKENS = 1024


def logits(products: Tensor, temperature: float) -> Tensor:
    """products: [tokens, vocabulary], from the head. Sampling and training both come through here."""
    scores = products.float()
    return scores if temperature == 1 else scores.div_(temperature)


def chunk_size(hidden: Tensor) -> int:
    return CPU_CHUNK_TOKENS if hardware.on_cpu(hidden) else GPU_CHUNK_TOKENS


def target_logprobs(hidden: Tensor, head: Operation, targets: Tensor, temperature: float) -> Tensor:
    """hidden: [tokens, width]; targets: [tokens]. Returns [tokens]."""
    size = chunk_size(hidden)
    chunks = zip(hidden.split(size), targets.split(size), strict=True)
    recomputed = partial(checkpoint, _through_autograd, use_reentrant=False)
    compute: Callable[..., Tensor] = _Chunk.apply if isinstance(head, Matrix) else recomputed
    return torch.cat([compute(states, head, tokens, temperature) for states, tokens in chunks])


def _through_autograd(hidden: Tensor, head: Operation, targets: Tensor, temperature: float) -> Tensor:
    """For a head that is learnt, or that is more than a product."""
    return (head(hidden).float() / temperature).log_softmax(dim=1).gather(1, targets[:, None]).squeeze(1)


def _normalise(products: Tensor, targets: Tensor, temperature: float, differentiating: bool) -> Tensor:
    """The targets' log-probabilities. If `differentiating`, `products` becomes their softmax less the one-hot."""
    scores = logits(products, temperature)
    probabilities = scores.softmax(dim=1)
    # By way of the likeliest token, since a target's own probability may be too small for float32.
    below_best = scores.gather(1, targets) - scores.amax(dim=1, keepdim=True)
    chances = below_best + (probabilities.amax(dim=1, keepdim=True) / probabilities.sum(dim=1, keepdim=True)).log()
    if differentiating:  # subtracted before the cast: in bfloat16 the difference would cancel badly
        products.copy_(probabilities.scatter_(1, targets, chances.expm1()))
    return chances


class _Chunk(torch.autograd.Function):
    """Works out each token's gradient while its logits are at hand, so they are neither kept nor redone."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Matrix, targets: Tensor, temperature: float) -> Tensor:
        products, differentiating = head(hidden), ctx.needs_input_grad[0]
        size = CPU_STRIP_TOKENS if hardware.on_cpu(hidden) else len(hidden)
        strips = zip(products.split(size), targets[:, None].split(size), strict=True)
        chances = torch.cat([_normalise(strip, tokens, temperature, differentiating) for strip, tokens in strips])
        if differentiating:
            ctx.save_for_backward(head.transposed(products).float() / -temperature)
        return chances.squeeze(1)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,) = ctx.saved_tensors
        return upstream[0][:, None] * gradient, None, None, None
