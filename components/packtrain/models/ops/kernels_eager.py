"""The kernels without a compiler, as a CPU runs them. They are bound by memory bandwidth, so each makes few passes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from packtrain.distributed import hardware
from packtrain.models.ops import kernels
from packtrain.models.ops.kernels import Kernels

CPU_TILE_TOKENS = 8  # their logits stay in a core's cache through all the passes over them


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if weight.requires_grad or not hardware.on_cpu(x):  # a GPU has one kernel for it
        return functional.rms_norm(x, weight.shape, weight, epsilon)
    function: Any = _RmsNorm
    output: Tensor = function.apply(x, weight, epsilon)
    return output


def _add_rms_norm(residual: Tensor, update: Tensor | None, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    total = residual if update is None else residual + update
    return total, rms_norm(total, weight, epsilon)


def _rope(qkv: Tensor, cos: Tensor, signed_sin: Tensor, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    function: Any = _Rope
    qk, value = qkv.split([qkv.shape[1] - kv_heads, kv_heads], dim=1)
    query, key = function.apply(qk, cos, signed_sin).split([qk.shape[1] - kv_heads, kv_heads], dim=1)
    return query, key, value


def _log_softmax(logits: Tensor, targets: Tensor, temperature: float, overwrite: bool = False) -> tuple[Tensor, Tensor]:
    """With `overwrite`, leave the softmax less the one-hot in the logits."""
    size = CPU_TILE_TOKENS if hardware.on_cpu(logits) else len(logits)
    found = []
    for tile, tokens in zip(logits.split(size), targets.split(size), strict=True):
        scaled = tile.float() if temperature == 1 else tile.float().div_(temperature)
        probs = scaled.softmax(dim=1)
        # By way of the likeliest token, since a target's own probability may be too small for float32.
        largest = scaled.amax(dim=1, keepdim=True)
        of_largest = (probs.amax(dim=1, keepdim=True) / probs.sum(dim=1, keepdim=True)).log()
        logprobs = scaled.gather(1, tokens) - largest + of_largest
        found.append((logprobs, largest - of_largest))
        if overwrite:
            tile.copy_(probs.scatter_(1, tokens, logprobs.expm1()))
    logprobs, logsumexp = map(torch.cat, zip(*found, strict=True))
    return logprobs, logsumexp


def _softmax_gradient(logits: Tensor, targets: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    return _log_softmax(logits, targets, temperature, overwrite=True)[0], logits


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
        return (heads * cos).addcmul_(kernels.swap_halves(heads), signed_sin)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        cos, signed_sin = ctx.angles
        return (grad_outputs[0] * cos).addcmul_(kernels.swap_halves(grad_outputs[0]), signed_sin, value=-1), None, None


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


EAGER = Kernels(_rope, _SwiGlu.apply, _add_rms_norm, _log_softmax, _softmax_gradient, kernels.logits_gradient)
