"""Linear layers that share an input, fused into one matmul, with their LoRA adapters as two more."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from packtrain.models.hf.dims import shape_of, weight_of
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.models.ops.joined_linear import JoinedLinear
from packtrain.models.ops.quantization import QuantizedLinear, is_quantized

Operation = Callable[[Tensor], Tensor]


def fuse_linears(layers: Sequence[Any], linear_class: type[FrozenLinear]) -> FrozenLinear:
    if is_quantized(layers[0]):
        return QuantizedLinear(layers)
    weights = [weight_of(layer) for layer in layers]
    fused = weights[0]
    if len(layers) > 1:
        fused = torch.cat(weights)
        for layer, view in zip(layers, fused.split(list(map(len, weights))), strict=True):
            layer.weight.data = view  # so that the weights are in memory once
    return linear_class(fused, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]))


class FusedLoraLinears:
    """One fused linear in each decoder layer. With no `linear_class`, the weights are left where they are.

    The layers keep their names and their place in the model, so peft attaches and saves adapters as usual.
    """

    def __init__(
        self, parents: Sequence[nn.Module], names: Sequence[str], linear_class: type[FrozenLinear] | None
    ) -> None:
        self._parents, self._names = parents, names
        groups = [[getattr(parent, name) for name in names] for parent in parents]
        self._bases = [fuse_linears(group, linear_class) if linear_class else JoinedLinear(group) for group in groups]
        self._out_features = [shape_of(layer)[0] for layer in groups[0]]

    def with_adapter(self, adapter: str | None, dtype: torch.dtype) -> Sequence[Operation]:
        """Bind the adapter's current weights. They are cast for all layers at once, in a few launches."""
        lora_a, lora_b = [], []
        for name, out_features in zip(self._names, self._out_features, strict=True):
            layers = [getattr(parent, name) for parent in self._parents]  # each time: peft replaces what it adapts
            if adapter in getattr(layers[0], "lora_A", ()):
                lora_a.append(torch.stack([layer.lora_A[adapter].weight for layer in layers]).to(dtype))
                stacked = torch.stack([layer.lora_B[adapter].weight for layer in layers])
                lora_b.append((stacked * layers[0].scaling[adapter]).to(dtype))
            else:
                lora_b.append(torch.empty(len(layers), out_features, 0, dtype=dtype, device=layers[0].weight.device))
        if not lora_a:
            return self._bases
        parts = zip(self._bases, torch.cat(lora_a, dim=1).unbind(), _block_diag(lora_b).unbind(), strict=True)
        return [partial(_lora_linear, *each) for each in parts]


def _block_diag(blocks: Sequence[Tensor]) -> Tensor:
    """Join [layers, out_features, rank] along both of the last two dimensions."""
    ranks = [block.shape[2] for block in blocks]
    return torch.cat([pad(block, (sum(ranks[:at]), sum(ranks[at + 1 :]))) for at, block in enumerate(blocks)], dim=1)


def _lora_linear(base: FrozenLinear, lora_a: Tensor, lora_b: Tensor, inputs: Tensor) -> Tensor:
    if not torch.is_grad_enabled():  # in decoding, an autograd function would take as long as these matmuls
        return base.add_forward(linear(linear(inputs, lora_a), lora_b), inputs)
    function: Any = _LoraLinear
    outputs: Tensor = function.apply(base, lora_a, lora_b, inputs)
    return outputs


class _LoraLinear(torch.autograd.Function):
    """The adapter's product comes first, and the frozen matmul adds to it, in both directions.

    An adapter's matmuls wait for memory and the frozen one does not, so the sum then costs nothing.
    """

    @staticmethod
    def forward(ctx: Any, base: FrozenLinear, lora_a: Tensor, lora_b: Tensor, inputs: Tensor) -> Tensor:
        low_rank = linear(inputs, lora_a)
        ctx.base = base
        ctx.save_for_backward(lora_a, lora_b, inputs, low_rank)
        return base.add_forward(linear(low_rank, lora_b), inputs)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        lora_a, lora_b, inputs, low_rank = ctx.saved_tensors
        (grad,) = grad_outputs
        of_low_rank = grad @ lora_b
        of_inputs = ctx.base.add_grad_input(of_low_rank @ lora_a, grad) if ctx.needs_input_grad[3] else None
        return None, of_low_rank.T @ inputs, grad.T @ low_rank, of_inputs
