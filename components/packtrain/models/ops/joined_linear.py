"""Linear layers that share an input and whose weights cannot be fused, because they are trained or sharded."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from packtrain.models.hf.dims import weight_of
from packtrain.models.ops.frozen_linear import FrozenLinear


class JoinedLinear(FrozenLinear):
    """Each matmul writes its own columns of one output, so neither the weights nor the outputs are copied.

    The weights are read when they are needed, since FSDP holds them only while their layer computes.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers

    def __call__(self, inputs: Tensor) -> Tensor:
        function: Any = _JoinedFunction
        outputs: Tensor = function.apply(inputs, self._bias_now(), *map(weight_of, self._layers))
        return outputs

    def add_forward(self, total: Tensor, inputs: Tensor) -> Tensor:
        return _forward(total, inputs, self._bias_now(), list(map(weight_of, self._layers)), is_empty=False)

    def add_grad_input(self, total: Tensor, grad_output: Tensor) -> Tensor:
        weights = list(map(weight_of, self._layers))
        return _add_products(total, _columns(grad_output, weights), weights)

    def _bias_now(self) -> Tensor | None:
        return None if self._layers[0].bias is None else torch.cat([layer.bias for layer in self._layers])


def _columns(joined: Tensor, weights: Sequence[Tensor]) -> Sequence[Tensor]:
    parts: Sequence[Tensor] = joined.split(list(map(len, weights)), dim=1)
    return parts


def _add_products(total: Tensor, parts: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
    for part, weight in zip(parts, weights, strict=True):
        total.addmm_(part, weight)
    return total


def _forward(total: Tensor, inputs: Tensor, bias: Tensor | None, weights: Sequence[Tensor], is_empty: bool) -> Tensor:
    if bias is not None:
        (total.copy_ if is_empty else total.add_)(bias)
    for part, weight in zip(_columns(total, weights), weights, strict=True):
        part.addmm_(inputs, weight.T, beta=0 if is_empty and bias is None else 1)
    return total


class _JoinedFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, bias: Tensor | None, *weights: Tensor) -> Tensor:
        ctx.save_for_backward(inputs if any(ctx.needs_input_grad[2:]) else None, *weights)
        return _forward(inputs.new_empty(len(inputs), sum(map(len, weights))), inputs, bias, weights, is_empty=True)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, *weights = ctx.saved_tensors
        parts = _columns(grad_outputs[0], weights)
        of_inputs = _add_products(parts[0] @ weights[0], parts[1:], weights[1:])
        of_bias = grad_outputs[0].sum(dim=0) if ctx.needs_input_grad[1] else None
        return of_inputs, of_bias, *(None if inputs is None else part.T @ inputs for part in parts)
