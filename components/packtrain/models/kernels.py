"""The steps between a layer's matrix products. Their cost is passes over memory, so each makes few."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Kernels(NamedTuple):
    rotate: Callable[[Tensor, Tensor, Tensor], Tensor]
    gate: Callable[[Tensor], Tensor]


def eager() -> Kernels:
    return Kernels(rotate, _Gate.apply)


@cache
def compiled() -> Kernels:
    """A block's products and attention are single kernels already, so these are all that compiling it would fuse."""
    return Kernels(torch.compile(rotate, dynamic=True), torch.compile(gate, dynamic=True))


def rotate(heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Rotary positions. heads: [tokens, heads, size]; cos, signed_sin: [tokens, 1, size], its first half negated."""
    swapped = heads.unflatten(2, (2, -1)).flip(2).flatten(2)
    return torch.addcmul(heads * cos, swapped, signed_sin)


def gate(both: Tensor) -> Tensor:
    """SwiGLU. both: [tokens, 2 * inner], the gates and then what they let through."""
    gates, values = both.chunk(2, dim=1)
    return functional.silu(gates) * values


def rms_norm(states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if not states.is_cpu:  # where torch has one kernel for it
        return functional.rms_norm(states, weight.shape, weight, epsilon)
    function: Any = _RmsNorm
    output: Tensor = function.apply(states, weight, epsilon)
    return output


class _Gate(torch.autograd.Function):
    """It overwrites its input with the two derivatives, which is two thirds of what autograd would keep."""

    @staticmethod
    def forward(ctx: Any, both: Tensor) -> Tensor:
        gates, values = both.chunk(2, dim=1)
        opened = functional.silu(gates)
        if not ctx.needs_input_grad[0]:
            return opened.mul_(values)
        torch.ops.aten.silu_backward.grad_input(values, gates, grad_input=gates)
        output = opened * values
        values.copy_(opened)
        ctx.save_for_backward(both)
        return output

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        (derivatives,) = ctx.saved_tensors
        return torch.mul(derivatives.unflatten(1, (2, -1)), upstream[0][:, None]).flatten(1)


class _RmsNorm(torch.autograd.Function):
    """With the weight frozen, it takes half the passes that autograd makes."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        exact = states.float()
        length = torch.linalg.vector_norm(exact, dim=-1, keepdim=True)
        scale: Tensor = length.square_().div_(states.shape[-1]).add_(epsilon).rsqrt_()
        ctx.save_for_backward(states, weight, scale)
        return (exact * scale).to(states.dtype).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        states, weight, scale = ctx.saved_tensors
        gradient, exact = (upstream[0] * weight).float(), states.float()
        along = (gradient * exact).mean(dim=-1, keepdim=True).mul_(scale.square())
        return gradient.addcmul_(exact, along, value=-1).mul_(scale).to(states.dtype), None, None
