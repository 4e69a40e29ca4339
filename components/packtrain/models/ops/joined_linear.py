"""Linear layers that share an input and whose weights cannot be fused, because they are trained or sharded."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from packtrain.models.hf.dims import shape_of, weight_of
from packtrain.models.ops.frozen_linear import FrozenLinear


class JoinedLinear(FrozenLinear):
    """Each matmul writes its own columns of one output, so neither the weights nor the outputs are copied.

    The weights are read when they are needed, since FSDP holds them only while their layer computes.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers
        self._widths = [shape_of(layer)[0] for layer in layers]

    def __call__(self, inputs: Tensor) -> Tensor:
        function: Any = _JoinedFunction
        outputs: Tensor = function.apply(inputs, self._bias_now(), *map(weight_of, self._layers))
        return outputs

    def add_forward(self, total: Tensor, inputs: Tensor) -> Tensor:
        return _forward(total, inputs, self._bias_now(), list(map(weight_of, self._layers)), is_empty=False)

    def add_grad_input(self, total: Tensor, grad_output: Tensor) -> Tensor:
        for part, layer in zip(grad_output.split(self._widths, dim=1), self._layers, strict=True):
            total.addmm_(part, weight_of(layer))
        return total

    def _bias_now(self) -> Tensor | None:
        return None if self._layers[0].bias is None else torch.cat([layer.bias for layer in self._layers])


def _forward(total: Tensor, inputs: Tensor, bias: Tensor | None, weights: Sequence[Tensor], is_empty: bool) -> Tensor:
    if bias is not None:
        (total.copy_ if is_empty else total.add_)(bias)
    for part, weight in zip(total.split(list(map(len, weights)), dim=1), weights, strict=True):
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
        parts = grad_outputs[0].split(list(map(len, weights)), dim=1)
        of_inputs = parts[0] @ weights[0]
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            of_inputs.addmm_(part, weight)
        of_bias = grad_outputs[0].sum(dim=0) if ctx.needs_input_grad[1] else None
        return of_inputs, of_bias, *(None if inputs is None else part.T @ inputs for part in parts)
