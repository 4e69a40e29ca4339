"""A float32 model that holds no weights: each is read when a layer asks for it, and freed when the layer is done.

accelerate's disk offload will not do. It misses the weights of a layer that is read but not called, as in Mamba, and
loading into it keeps a whole `.bin`, or all of a mixture's experts, resident.
"""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from peft import PeftModel
from peft.tuners.lora import LoraLayer, ParamWrapper
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from packtrain.models.export.lazy_model import LazyModel, Weights

Owners = dict[str, tuple[nn.Module, str]]  # a parameter's name → its layer and attribute


class _ReadOnUse(nn.Module):
    def __init__(self, read: Callable[[], Tensor]) -> None:
        super().__init__()
        self._read = read

    def forward(self, _placeholder: Tensor) -> Tensor:
        return self._read().float()


def streamed(stored: LazyModel, weights: Weights, adapter: Path | None = None) -> Any:
    """The layers of `stored`, computing with `weights`, and with peft's own layers for `adapter`."""
    model = hollow(stored)
    owners = owners_in(model, stored)
    if adapter:
        PeftModel.from_pretrained(model, adapter, torch_device="cpu")  # in place
    return read_on_use(model, owners, lambda name: weights(stored.original(name)))


def owners_in(model: Any, stored: LazyModel) -> Owners:
    """Find each stored parameter's layer, which must be done before peft wraps some and so changes their paths."""
    return {name: _owner(model, name) for name, _ in model.named_parameters() if name in stored}


def read_on_use(model: Any, owners: Owners, weights: Weights) -> Any:
    adapted = adapted_layers(model)
    for name, owner in owners.items():
        read = partial(weights, name)
        if isinstance(adapted.get(name), ParamWrapper):
            _read_for_each_call(adapted[name], read)
        else:
            register_parametrization(*owner, _ReadOnUse(read), unsafe=True)
    return model.eval()


def adapted_layers(model: Any) -> dict[str, Any]:
    """peft's layers, by the name of the weight that each adapts. Those of stacked experts wrap one another."""
    return {
        f"{path.replace('.base_layer', '')}.{getattr(layer, 'parameter_name', 'weight')}": layer
        for path, layer in model.named_modules()
        if isinstance(layer, LoraLayer)
    }


def _read_for_each_call(layer: Any, read: Callable[[], Tensor]) -> None:
    """peft adapts stacked experts by a parametrization of its own, which goes wrong on top of another."""
    weight = layer.get_param()
    placeholder = weight.data
    layer.register_forward_pre_hook(lambda *_: setattr(weight, "data", read().float()))
    layer.register_forward_hook(lambda *_: setattr(weight, "data", placeholder))


def hollow(stored: LazyModel) -> Any:
    """Its buffers are real. A parameter is one number on the CPU, since peft puts adapters where their layers are."""
    with init_empty_weights(include_buffers=False):
        model = stored.outline._from_config(copy.deepcopy(stored.outline.config), dtype=torch.float32)
    for name, weight in list(model.named_parameters(remove_duplicate=False)):
        layer, attribute = _owner(model, name)
        if name in stored:
            placeholder = torch.full((), torch.nan).expand(weight.shape)  # no check passes if it is computed with
            setattr(layer, attribute, nn.Parameter(placeholder, requires_grad=False))
        else:  # it follows from the config, as Marian's positions do
            setattr(layer, attribute, nn.Parameter(torch.empty(weight.shape), requires_grad=False))
            model._init_weights(layer)
    for name, buffer in model.named_buffers():
        if name in stored:
            buffer.copy_(stored.read(stored.original(name)))
    return model


def _owner(model: Any, name: str) -> tuple[nn.Module, str]:
    path, _, attribute = name.rpartition(".")
    return model.get_submodule(path), attribute
