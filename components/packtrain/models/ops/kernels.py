"""RoPE, SwiGLU and RMSNorm. They are bound by memory bandwidth, so each makes few passes."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from packtrain.distributed import hardware


class Kernels(NamedTuple):
    rope: Callable[[Tensor, Tensor, Tensor], Tensor]
    swiglu: Callable[[Tensor], Tensor]


def eager() -> Kernels:
    return Kernels(_Rope.apply, _SwiGlu.apply)


@cache
def compiled() -> Kernels:
    """A layer's matmuls and attention are single kernels already, so these are all that compiling it would fuse."""
    return Kernels(_compile_dynamic(rope), _compile_dynamic(swiglu))


def _compile_dynamic(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Only the number of tokens varies. Kernels are faster for knowing the other sizes."""
    fused = torch.compile(function)

    def call(*inputs: Tensor) -> Tensor:
        for tensor in inputs:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return fused(*inputs)

    return call


def rope(heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Apply rotary embeddings. All are [tokens, heads, head_dim], or broadcast. The sines' first half is negated."""
    return heads * cos + _swap_halves(heads) * signed_sin


def _swap_halves(heads: Tensor) -> Tensor:
    return torch.cat(heads.chunk(2, dim=2)[::-1], dim=2)


def swiglu(gate_up: Tensor) -> Tensor:
    """Map the output of `gate_up_proj`, [tokens, 2 * intermediate_size], to the input of `down_proj`."""
    gate, up = gate_up.chunk(2, dim=1)
    return functional.silu(gate) * up


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if not hardware.on_cpu(x):  # where torch has one kernel for it
        return functional.rms_norm(x, weight.shape, weight, epsilon)
    function: Any = _RmsNorm
    output: Tensor = function.apply(x, weight, epsilon)
    return output


class _SwiGlu(torch.autograd.Function):
    """It overwrites its input with the two derivatives, which is two thirds of what autograd would keep."""

    @staticmethod
    def forward(ctx: Any, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=1)
        activated = functional.silu(gate)
        if not ctx.needs_input_grad[0]:
            return activated.mul_(up)
        torch.ops.aten.silu_backward.grad_input(up, gate, grad_input=gate)
        output = activated * up
        up.copy_(activated)
        ctx.save_for_backward(gate_up)
        return output

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Tensor:
        return torch.mul(ctx.saved_tensors[0].unflatten(1, (2, -1)), grad_outputs[0][:, None]).flatten(1)


class _Rope(torch.autograd.Function):
    """A rotation's gradient is the rotation back."""

    @staticmethod
    def forward(ctx: Any, heads: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
        ctx.angles = cos, signed_sin
        return (heads * cos).addcmul_(_swap_halves(heads), signed_sin)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        cos, signed_sin = ctx.angles
        return (grad_outputs[0] * cos).addcmul_(_swap_halves(grad_outputs[0]), signed_sin, value=-1), None, None


class _RmsNorm(torch.autograd.Function):
    """On a CPU torch's RMSNorm is many operations. Apart from its weight it is weight norm, which is one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        exact = x.to(torch.float32, copy=True)
        width = x.shape[-1]
        norm: Tensor = torch.linalg.vector_norm(exact, dim=-1, keepdim=True).square_().add_(width * epsilon).sqrt_()
        ctx.save_for_backward(x, weight, norm)
        return exact.mul_(width**0.5 / norm).to(x.dtype).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        x, weight, norm = ctx.saved_tensors
        gain = torch.full_like(norm, len(weight) ** 0.5, dtype=x.dtype)
        rows = (part.flatten(end_dim=-2).contiguous() for part in (grad_outputs[0] * weight, x, gain, norm))
        return torch.ops.aten._weight_norm_interface_backward(*rows, 0)[0].view_as(x), None, None
