"""RoPE, SwiGLU, RMSNorm and the LM head's softmax, each as a plain function, and compiled into one pass over memory.

A layer's matmuls and attention are single kernels already, so these are all that compiling it would fuse. They
need no kernel library beside torch, whose compiler already reads and writes each of their tensors once.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

MAX_VARIANTS = 64  # of one function: for each model and temperature, with a gradient or none, and for one token
# For the self-check's few tokens, which are the first call, the compiler would cut a reduction into several passes.
_OPTIONS: dict[str, Any] = {"split_reductions": False}

AddNorm = Callable[[Tensor, Tensor | None, Tensor, float], tuple[Tensor, Tensor]]


class Kernels(NamedTuple):
    """Each does what the function of its name does."""

    rope: Callable[[Tensor, Tensor, Tensor, int], tuple[Tensor, Tensor, Tensor]]
    swiglu: Callable[[Tensor], Tensor]
    add_rms_norm: AddNorm  # for a frozen weight
    selective_log_softmax: Callable[[Tensor, Tensor, float], tuple[Tensor, Tensor]]
    # The logprobs and `logits_gradient` at once. It may overwrite the logits.
    softmax_gradient: Callable[[Tensor, Tensor, float], tuple[Tensor, Tensor]]
    logits_gradient: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor | None, float], Tensor]


@cache
def compiled() -> Kernels:
    add_norm = partial(_AddRmsNorm.apply, _compile_pass(add_rms_norm), _compile_pass(_add_rms_norm_backward))
    log_softmax, gradient = _compile_pass(selective_log_softmax), _compile_pass(logits_gradient)

    def softmax_gradient(logits: Tensor, targets: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        logprobs, logsumexp = log_softmax(logits, targets, temperature)
        return logprobs, gradient(logits, targets, logprobs, logsumexp, None, temperature)

    return Kernels(_compile(rope), _compile(swiglu), add_norm, log_softmax, softmax_gradient, gradient)


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only the number of tokens varies. Kernels are faster for knowing the other sizes, also with a second model."""
    fused = torch.compile(function, dynamic=False, options=_OPTIONS)

    def call(*inputs: object) -> Any:
        torch._dynamo.config.recompile_limit = MAX_VARIANTS  # each thread has its own, and autograd has threads
        for each in inputs:
            if isinstance(each, Tensor) and each.ndim > 1:
                torch._dynamo.maybe_mark_dynamic(each, 0)
        return fused(*inputs)

    return call


def _compile_pass(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile one direction of an autograd function. The policy and its reference then run the very same kernel."""
    fused = _compile(function)
    return lambda *inputs: fused(*(each.detach() if isinstance(each, Tensor) else each for each in inputs))


def rope(qkv: Tensor, cos: Tensor, signed_sin: Tensor, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """Split [tokens, heads, head_dim], and rotate the queries and keys. The sines' first half is negated."""
    query, key, value = qkv.split([qkv.shape[1] - 2 * kv_heads, kv_heads, kv_heads], dim=1)
    query, key = (heads * cos + swap_halves(heads) * signed_sin for heads in (query, key))
    # As a view, the value would keep `qkv` for the backward pass, and its gradient would be joined in another kernel.
    return query, key, value.clone() if qkv.requires_grad else value


def swap_halves(heads: Tensor) -> Tensor:
    return torch.cat(heads.chunk(2, dim=2)[::-1], dim=2)


def swiglu(gate_up: Tensor) -> Tensor:
    """Map the output of `gate_up_proj`, [tokens, 2 * intermediate_size], to the input of `down_proj`."""
    gate, up = gate_up.chunk(2, dim=1)
    return functional.silu(gate) * up


def add_rms_norm(residual: Tensor, update: Tensor | None, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Return the residual stream with the update added, and that normalized."""
    total = residual if update is None else residual + update
    return total, functional.rms_norm(total, weight.shape, weight, epsilon)


def _add_rms_norm_backward(
    total: Tensor, of_total: Tensor, of_normed: Tensor, weight: Tensor, epsilon: float
) -> Tensor:
    scale = (total.float().square().mean(dim=1, keepdim=True) + epsilon).rsqrt()
    unit, weighted = total * scale, of_normed.float() * weight
    return (of_total + scale * (weighted - unit * (weighted * unit).mean(dim=1, keepdim=True))).to(total.dtype)


class _AddRmsNorm(torch.autograd.Function):
    """The residual stream goes through it, so that its two gradients are summed in the norm's own pass."""

    @staticmethod
    def forward(
        ctx: Any,
        forward: AddNorm,
        backward: object,
        residual: Tensor,
        update: Tensor | None,
        weight: Tensor,
        eps: float,
    ) -> tuple[Tensor, Tensor]:
        total, normed = forward(residual, update, weight, eps)
        ctx.save_for_backward(total, weight)
        ctx.kernel, ctx.epsilon = backward, eps
        return total, normed

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        total, weight = ctx.saved_tensors
        grad = ctx.kernel(total, *grad_outputs, weight, ctx.epsilon)
        return None, None, grad, grad if ctx.needs_input_grad[3] else None, None, None


def selective_log_softmax(logits: Tensor, targets: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Map logits [tokens, vocab] and targets [tokens, 1] to the targets' logprobs and the logsumexp, [tokens, 1]."""
    scaled = logits.float() / temperature
    largest = scaled.amax(dim=1, keepdim=True)
    rest = (scaled - largest).exp().sum(dim=1, keepdim=True).log()
    return scaled.gather(1, targets) - largest - rest, largest + rest


def logits_gradient(
    logits: Tensor, targets: Tensor, logprobs: Tensor, logsumexp: Tensor, scale: Tensor | None, temperature: float
) -> Tensor:
    """Return the softmax less the one-hot, times `scale`. The logits may be a slice that lacks some targets."""
    is_target = torch.arange(logits.shape[1], device=logits.device) == targets
    probs = (logits.float() / temperature - logsumexp).exp()
    # Subtracted before the cast: in bfloat16 the difference would cancel badly.
    gradient = torch.where(is_target, logprobs.expm1(), probs)
    return (gradient if scale is None else gradient * scale).to(logits.dtype)
