"""Linear layers whose weights never change."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from packtrain.distributed import hardware

PREPACK_MEMORY_SHARE = 1 / 8  # prepacking holds the weights three times for a moment, and then twice


class FrozenLinear:
    weight_copies = 1

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.forward(inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        """This and the three methods below are for autograd functions: in a subclass they may have no gradient."""
        return linear(inputs, self._weight, self._bias)

    def grad_input(self, grad_output: Tensor) -> Tensor:
        return grad_output @ self._weight

    def add_forward(self, total: Tensor, inputs: Tensor) -> Tensor:
        """Return the output plus `total`, which may be overwritten."""
        return (total if self._bias is None else total.add_(self._bias)).addmm_(inputs, self._weight.T)

    def add_grad_input(self, total: Tensor, grad_output: Tensor) -> Tensor:
        return total.addmm_(grad_output, self._weight)

    @staticmethod
    def free_originals(model: Any) -> None:
        """Free the model's own weights, if this class computes with copies."""


class CustomLinear(FrozenLinear):
    """Holds its weight in a form that autograd cannot differentiate through."""

    def __call__(self, inputs: Tensor) -> Tensor:
        function: Any = _LinearFunction
        outputs: Tensor = function.apply(inputs, self) if inputs.requires_grad else self.forward(inputs)
        return outputs


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: CustomLinear) -> Tensor:
        ctx.layer = layer
        return layer.forward(inputs)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.grad_input(grad_outputs[0]), None


def linear_class_for(model: Any) -> type[FrozenLinear]:
    """Prepack on a CPU in bfloat16. In float32 the second copy would cost twice the memory, for less gain."""
    native = model.device.type == "cpu" and model.dtype == torch.bfloat16 and hardware.has_bfloat16()
    if not native or getattr(model, "is_quantized", False):
        return FrozenLinear
    return OneDnnLinear if model.get_memory_footprint() < PREPACK_MEMORY_SHARE * hardware.memory() else FrozenLinear


class OneDnnLinear(CustomLinear):
    """Prepacks the weight for oneDNN on a CPU, once for the forward pass and once for the backward pass.

    Otherwise oneDNN reorders it for every matmul, which for a few tokens takes as long as the matmul does.
    """

    weight_copies = 2

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        prepack = torch.ops.mkldnn._reorder_linear_weight
        super().__init__(prepack(weight.contiguous(), None), bias)
        self._transposed = prepack(weight.T.contiguous(), None)

    def forward(self, inputs: Tensor) -> Tensor:
        return _onednn_linear(inputs, self._weight, self._bias)

    def grad_input(self, grad_output: Tensor) -> Tensor:
        return _onednn_linear(grad_output, self._transposed, None)

    def add_forward(self, total: Tensor, inputs: Tensor) -> Tensor:
        return _onednn_linear_add(total, inputs, self._weight, self._bias)

    def add_grad_input(self, total: Tensor, grad_output: Tensor) -> Tensor:
        return _onednn_linear_add(total, grad_output, self._transposed, None)

    @staticmethod
    def free_originals(model: Any) -> None:
        for module in model.base_model.modules():
            for weight in module.parameters(recurse=False):
                if weight.ndim == 2 and not isinstance(module, torch.nn.Embedding):
                    weight.data = weight.new_full((), torch.nan).expand_as(weight)  # peft still asks its shape
                else:
                    weight.data = weight.clone()  # or it would keep the whole file mapped


def _onednn_linear(inputs: Tensor, prepacked: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs.detach(), prepacked, bias, "none", [], "")
    return outputs


def _onednn_linear_add(total: Tensor, inputs: Tensor, prepacked: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.binary(inputs.detach(), total, prepacked, bias, "add")
    return outputs
