"""Work that a frozen model's layers can skip without changing what is read from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_read: ContextVar[Tensor | None] = ContextVar("read", default=None)  # each lane has its own


def install(model: Any) -> None:
    """Modules keep their names and weights, so adapters attach and save as usual."""
    modules = list(model.named_modules())
    last_mlp = [module for name, module in modules if name.endswith(".mlp")][-1]
    last_mlp.forward = partial(_only_where_read, last_mlp.forward)
    for _, module in modules:
        if type(module).__name__.endswith("RMSNorm"):
            module.forward = partial(_rms_norm, module)


@contextmanager
def reading_only(places: Tensor) -> Iterator[None]:
    """Inside, the last layer's states are right at these distinct places of the row, and nowhere else."""
    token = _read.set(places)
    try:
        yield
    finally:
        _read.reset(token)


def _only_where_read(mlp: Any, states: Tensor) -> Tensor:
    """No token looks at another after the last attention, so the last MLP can pass over the prompts."""
    places = _read.get()
    output: Tensor = mlp(states if places is None else states[:, places])
    return output if places is None else torch.zeros_like(states).index_copy(1, places, output)


def _rms_norm(norm: nn.Module, states: Tensor) -> Tensor:
    function: Any = _RmsNorm
    output: Tensor = function.apply(states, norm.weight, norm.variance_epsilon)
    return output


class _RmsNorm(torch.autograd.Function):
    """With the weight frozen, it takes half the passes over memory that autograd makes."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=-1, keepdim=True, dtype=torch.float32)
        scale: Tensor = length.square_().div_(states.shape[-1]).add_(epsilon).rsqrt_()
        ctx.save_for_backward(states, weight, scale)
        return (states * scale).to(states.dtype).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        states, weight, scale = ctx.saved_tensors
        gradient = (upstream[0] * weight).float()
        along = (gradient * states).mean(dim=-1, keepdim=True).mul_(scale.square())
        return gradient.addcmul_(states, along, value=-1).mul_(scale).to(states.dtype), None, None
