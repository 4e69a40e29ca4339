"""The log-probabilities of given tokens, without ever holding a whole row's logits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

CHUNK_TOKENS = 256


def logits(hidden: Tensor, weight: Tensor, temperature: float) -> Tensor:
    """hidden: [tokens, width]; weight: [vocabulary, width]. Sampling and training both come through here."""
    scores = (hidden @ weight.T).float()
    return scores if temperature == 1 else scores.div_(temperature)


def log_probabilities(hidden: Tensor, weight: Tensor, targets: Tensor, temperature: float) -> Tensor:
    """hidden: [tokens, width]; targets: [tokens]. Returns [tokens]. `weight` is frozen."""
    chunks = zip(hidden.split(CHUNK_TOKENS), targets.split(CHUNK_TOKENS), strict=True)
    compute: Callable[..., Tensor] = _Chunk.apply
    return torch.cat([compute(states, weight, tokens, temperature) for states, tokens in chunks])


class _Chunk(torch.autograd.Function):
    """Works out each token's gradient while its logits are at hand, so they are neither kept nor redone."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, temperature: float) -> Tensor:
        scores = logits(hidden, weight, temperature)
        scores -= scores.amax(dim=1, keepdim=True)
        chosen = scores.gather(1, targets[:, None])
        total = scores.exp_().sum(dim=1, keepdim=True)
        if ctx.needs_input_grad[0]:
            # softmax - one-hot, formed before the cast: in bfloat16 the difference would cancel badly.
            excess = scores.scatter_add_(1, targets[:, None], -total).to(weight.dtype)
            ctx.save_for_backward((excess @ weight).float() / (-temperature * total))
        return (chosen - total.log()).squeeze(1)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,) = ctx.saved_tensors
        return upstream[0][:, None] * gradient, None, None, None
