"""The HF forward: transformers' and peft's own layers on a packed micro-batch, with only the attention replaced."""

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

from packtrain.models.ops.attention import ModelInput, Window

ATTN_IMPLEMENTATION = "packtrain"

_IGNORED_KWARGS = {"dropout", "position_ids", "use_cache", "is_causal", "output_attentions", "output_router_logits"}


def _packed_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """transformers passes [1, heads, tokens, head_dim], and takes [1, tokens, heads, head_dim]."""
    inputs, scale, window = (kwargs.pop(name, None) for name in ("packed_input", "scaling", "sliding_window"))
    # A soft cap or a sink may change too little on a few tokens for a comparison to show it.
    given = {name for name, option in (kwargs | {"mask": attention_mask}).items() if option is not None}
    if unknown := given - _IGNORED_KWARGS:
        raise NotImplementedError(f"its attention takes `{min(unknown)}`")
    if inputs is None:
        raise NotImplementedError("its layers do not pass keyword arguments on to their attention")
    if key.shape != value.shape:
        raise NotImplementedError("its keys and values differ in size")
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return inputs.attention(module.layer_idx, query, key, value, scale or query.shape[2] ** -0.5, window)[None], None


AttentionInterface.register(ATTN_IMPLEMENTATION, _packed_attention)


class HfForward:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._own_attention = model.config._attn_implementation
        self._adapter_lock = threading.Lock()  # threads ask for the same adapter at the same time
        self._thread = threading.local()
        for layer in model.modules():
            if isinstance(layer, GradientCheckpointingLayer):  # its own switch works only with dropout on
                layer.forward = partial(self._maybe_checkpoint, layer.forward)

    def use_packed_attention(self, enabled: bool) -> None:
        self._model.set_attn_implementation(ATTN_IMPLEMENTATION if enabled else self._own_attention)

    def set_adapter(self, adapter: str | None) -> None:
        """Changing adapter freezes the last one, so finish its backward pass first."""
        with self._adapter_lock:
            wanted = [adapter] if adapter else []
            for layer in self._model.modules():
                if isinstance(layer, LoraLayer) and layer.active_adapters != wanted:
                    layer.set_adapter(wanted)

    def __call__(self, inputs: ModelInput) -> Tensor:
        ids = {"input_ids": inputs.input_ids[None], "position_ids": inputs.positions[None]}
        with self.activation_checkpointing(inputs.checkpointed):
            output = self._model.base_model(**ids, use_cache=False, packed_input=inputs)
        hidden_states: Tensor = output.last_hidden_state[0]
        return hidden_states if inputs.output_indices is None else hidden_states.index_select(0, inputs.output_indices)

    def sliding_windows(self) -> list[tuple[int, Window]]:
        """List the layers that attend, in order, each with the sliding window that it asks for."""
        windows = []

        def record(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
            windows.append((layer, window))
            return query

        zero = torch.zeros(1, dtype=torch.long, device=self._model.device)
        self(ModelInput(zero, zero, record))
        return windows

    @contextmanager
    def activation_checkpointing(self, enabled: bool) -> Iterator[None]:
        self._thread.checkpointed = enabled
        try:
            yield
        finally:
            self._thread.checkpointed = False

    def _maybe_checkpoint(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if getattr(self._thread, "checkpointed", False):
            return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)
        return forward(*args, **kwargs)
