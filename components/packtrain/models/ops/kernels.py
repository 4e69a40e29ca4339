"""The steps between a layer's matrix products. Their cost is passes over memory, so each makes few."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from packtrain.distributed import hardware


class Kernels(NamedTuple):
    rotate: Callable[[Tensor, Tensor, Tensor], Tensor]
    gate: Callable[[Tensor], Tensor]


def eager() -> Kernels:
    return Kernels(_Rotate.apply, _Gate.apply)


@cache
def compiled() -> Kernels:
    """A block's products and attention are single kernels already, so these are all that compiling it would fuse."""
    return Kernels(_for_any_length(rotate), _for_any_length(gate))


def _for_any_length(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Only the number of tokens varies. Kernels are faster for knowing the other sizes."""
    fused = torch.compile(function)

    def call(*inputs: Tensor) -> Tensor:
        for tensor in inputs:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return fused(*inputs)

    return call


def rotate(heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Rotary positions. All are [tokens, heads, size], or broadcast to it. The sines' first half is negated."""
    return heads * cos + _swap_halves(heads) * signed_sin


def _swap_halves(heads: Tensor) -> Tensor:
    return torch.cat(heads.chunk(2, dim=2)[::-1], dim=2)


def gate(both: Tensor) -> Tensor:
    """SwiGLU. both: [tokens, 2 * inner], the gates and then what they let through."""
    gates, values = both.chunk(2, dim=1)
    return functional.silu(gates) * values


def rms_norm(states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if not hardware.on_cpu(states):  # where torch has one kernel for it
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


class _Rotate(torch.autograd.Function):
    """A rotation's gradient is the rotation back."""

    @staticmethod
    def forward(ctx: Any, heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
        ctx.angles = cos, signed_sin
        return (heads * cos).addcmul_(_swap_halves(heads), signed_sin)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        cos, signed_sin = ctx.angles
        return (upstream[0] * cos).addcmul_(_swap_halves(upstream[0]), signed_sin, value=-1), None, None


class _RmsNorm(torch.autograd.Function):
    """For a CPU, where torch's own is many operations. But for its weight it is weight norm, which is one."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        exact, width = states.to(torch.float32, copy=True), states.shape[-1]
        length: Tensor = torch.linalg.vector_norm(exact, dim=-1, keepdim=True).square_().add_(width * epsilon).sqrt_()
        ctx.save_for_backward(states, weight, length)
        return exact.mul_(width**0.5 / length).to(states.dtype).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        states, weight, length = ctx.saved_tensors
        gain = torch.full_like(length, len(weight) ** 0.5, dtype=states.dtype)
        rows = (part.flatten(end_dim=-2).contiguous() for part in (upstream[0] * weight, states, gain, length))
        return torch.ops.aten._weight_norm_interface_backward(*rows, 0)[0].view_as(states), None, None
