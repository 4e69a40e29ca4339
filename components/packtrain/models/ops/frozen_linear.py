"""Products with weights that never change."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear


class Matrix:
    """weight: [outputs, inputs]."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self._weight, self._bias)

    def transposed(self, outputs: Tensor) -> Tensor:
        """Takes a gradient from the outputs to the inputs."""
        return outputs @ self._weight


class OpaqueMatrix(Matrix, ABC):
    """In a form that autograd cannot follow."""

    def __call__(self, inputs: Tensor) -> Tensor:
        function: Any = _Product
        outputs: Tensor = function.apply(inputs, self) if inputs.requires_grad else self.apply(inputs)
        return outputs

    @abstractmethod
    def apply(self, inputs: Tensor) -> Tensor: ...


class PackedMatrix(OpaqueMatrix):
    """For a CPU: one copy for each direction, in the order that oneDNN reads.

    Otherwise it reorders the weight for every product, which for a few rows takes as long as the product does.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        pack = torch.ops.mkldnn._reorder_linear_weight
        super().__init__(pack(weight.contiguous(), None), bias)
        self._transposed = pack(weight.T.contiguous(), None)

    def apply(self, inputs: Tensor) -> Tensor:
        return _multiply(inputs, self._weight, self._bias)

    def transposed(self, outputs: Tensor) -> Tensor:
        return _multiply(outputs, self._transposed, None)


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs.detach(), packed, bias, "none", [], "")
    return outputs


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: OpaqueMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.apply(inputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed(upstream[0]), None
