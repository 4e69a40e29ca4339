"""transformers' own layers and peft's, on a packed row: only the attention function is replaced."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from packtrain.models.ops.attention import Tokens

IMPLEMENTATION = "packtrain"

_WITHOUT_EFFECT = {"dropout", "position_ids", "use_cache", "is_causal", "output_attentions", "output_router_logits"}


def _dispatch(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tokens: Tokens | None = None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """transformers passes [1, heads, tokens, size], and takes [1, tokens, heads, size]."""
    # A soft cap or a sink may change too little on a few tokens for a comparison to show it.
    given = {name for name, option in (options | {"mask": attention_mask}).items() if option is not None}
    if unknown := given - _WITHOUT_EFFECT:
        raise NotImplementedError(f"its attention takes `{min(unknown)}`")
    if tokens is None:
        raise NotImplementedError("its layers do not pass our row on to their attention")
    if key.shape != value.shape:
        raise NotImplementedError("its keys and values differ in size")
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    scale = scaling or query.shape[2] ** -0.5
    return tokens.attend(module.layer_idx, query, key, value, scale, sliding_window)[None], None


AttentionInterface.register(IMPLEMENTATION, _dispatch)


class Stock:
    def __init__(self, model: Any) -> None:
        self._model, self._own_attention = model, model.config._attn_implementation
        self._switching = threading.Lock()  # lanes ask for the same adapter at the same time
        self._lane = threading.local()
        for layer in model.modules():
            if isinstance(layer, GradientCheckpointingLayer):  # its own switch works only with dropout on
                layer.forward = partial(self._perhaps_recomputed, layer.forward)

    def replace_attention(self, replaced: bool) -> None:
        self._model.set_attn_implementation(IMPLEMENTATION if replaced else self._own_attention)

    def choose(self, adapter: str | None) -> None:
        """Changing adapter freezes the last one, so finish its backward pass first."""
        with self._switching:
            wanted = [adapter] if adapter else []
            for layer in self._model.modules():
                if isinstance(layer, LoraLayer) and layer.active_adapters != wanted:
                    layer.set_adapter(wanted)

    def __call__(self, tokens: Tokens) -> Tensor:
        inputs = {"input_ids": tokens.ids[None], "position_ids": tokens.positions[None]}
        with self.recomputing(tokens.recompute):
            states: Tensor = self._model.base_model(**inputs, use_cache=False, tokens=tokens).last_hidden_state[0]
        return states if tokens.read is None else states.index_select(0, tokens.read)

    def windows(self) -> list[tuple[int, int | None]]:
        """The layers that attend, in order, each with the sliding window that it asks for."""
        asked = []

        def note(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
            asked.append((layer, window))
            return query

        first = torch.zeros(1, dtype=torch.long, device=self._model.device)
        self(Tokens(first, first, note))
        return asked

    @contextmanager
    def recomputing(self, recompute: bool) -> Iterator[None]:
        self._lane.recompute = recompute
        try:
            yield
        finally:
            self._lane.recompute = False

    def _perhaps_recomputed(self, forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        if getattr(self._lane, "recompute", False):
            return checkpoint(partial(forward, **options), *inputs, use_reentrant=False)
        return forward(*inputs, **options)
