"""The plain pass: transformers' own layers and peft's, with only the attention function replaced."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from packtrain.models.attention import Tokens

IMPLEMENTATION = "packtrain"


def _dispatch(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, tokens: Tokens, **options: Any
) -> tuple[Tensor, None]:
    """transformers passes [1, heads, tokens, size], and takes [1, tokens, heads, size]."""
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return tokens.attend(module.layer_idx, query, key, value, options["scaling"])[None], None


AttentionInterface.register(IMPLEMENTATION, _dispatch)


class Stock:
    def __init__(self, base: Any) -> None:
        self._base = base
        self._switching = threading.Lock()  # lanes ask for the same adapter at the same time
        for layer in base.modules():
            if isinstance(layer, GradientCheckpointingLayer):  # its own switch works only with dropout on
                layer.forward = partial(_perhaps_recomputed, layer.forward)

    def under(self, adapter: str | None) -> Callable[[Tokens], Tensor]:
        """Changing adapter freezes the last one, so finish its backward pass first."""
        with self._switching:
            wanted = [adapter] if adapter else []
            for layer in self._base.modules():
                if isinstance(layer, LoraLayer) and layer.active_adapters != wanted:
                    layer.set_adapter(wanted)
        return self._forward

    def _forward(self, tokens: Tokens) -> Tensor:
        inputs = {"input_ids": tokens.ids[None], "position_ids": tokens.positions[None]}
        states: Tensor = self._base(**inputs, use_cache=False, tokens=tokens).last_hidden_state[0]
        return states if tokens.read is None else states.index_select(0, tokens.read)


def _perhaps_recomputed(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    if options["tokens"].recompute:
        return checkpoint(partial(forward, **options), *inputs, use_reentrant=False)
    return forward(*inputs, **options)
