"""Our own pass through a transformers model's weights, with the fewest operations that give its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attend, Tokens, Window
from packtrain.models.ops.fused_lora import Join, Operation, Projection
from packtrain.models.ops.kernels import Kernels, rms_norm

Embed = Callable[[Tokens], tuple[Tensor, Operation]]  # also gives what tells queries and keys their positions


@dataclass(frozen=True)
class Block:
    """One layer, under one adapter."""

    index: int
    sizes: ModelDims
    scale: float
    window: Window
    attention_norm: Operation
    query_key_value: Operation
    mix_heads: Operation
    mlp_norm: Operation
    widen: Operation
    activation: Operation
    narrow: Operation
    head_norm: Operation  # of queries and keys

    def __call__(self, states: Tensor, place: Operation, attend: Attend, keep: Tensor | None) -> Tensor:
        """states: [tokens, width]. With `keep`, only those tokens go on after attention."""
        sizes = self.sizes
        heads = self.query_key_value(self.attention_norm(states)).unflatten(1, (-1, sizes.head_size))
        matched, value = heads.split([sizes.heads + sizes.key_heads, sizes.key_heads], dim=1)
        query, key = place(self.head_norm(matched)).split([sizes.heads, sizes.key_heads], dim=1)
        seen = attend(self.index, query, key, value, self.scale, self.window).flatten(1)
        if keep is not None:
            states, seen = states.index_select(0, keep), seen.index_select(0, keep)
        states = states + self.mix_heads(seen)
        return states + self.narrow(self.activation(self.widen(self.mlp_norm(states))))


@dataclass(frozen=True)
class Stack:
    embed: Embed
    blocks: Sequence[Block]
    norm: Operation

    def __call__(self, tokens: Tokens) -> Tensor:
        states, place = self.embed(tokens)
        for block in self.blocks:
            # No token looks at another after the last attention, so the rest can pass over those that are not read.
            inputs = states, place, tokens.attend, tokens.read if block is self.blocks[-1] else None
            states = checkpoint(block, *inputs, use_reentrant=False) if tokens.recompute else block(*inputs)
        return self.norm(states)


class Llama:
    """Also InternLM3, Mistral, Qwen2 with its biases, and Qwen3 with its norms of the heads."""

    def __init__(self, base: Any, sizes: ModelDims, join: Join, windows: Mapping[int, Window]) -> None:
        self._base, self._sizes, self._windows, self._format = base, sizes, windows, base.dtype
        self._projections = [
            {
                "query_key_value": Projection(layer.self_attn, ("q_proj", "k_proj", "v_proj"), join),
                "mix_heads": Projection(layer.self_attn, ("o_proj",), join),
                "widen": Projection(layer.mlp, ("gate_proj", "up_proj"), join),
                "narrow": Projection(layer.mlp, ("down_proj",), join),
            }
            for layer in base.layers
        ]

    def under(self, adapter: str | None, kernels: Kernels) -> Stack:
        blocks = [self._block(index, adapter, kernels) for index in range(self._sizes.layers)]
        return Stack(partial(self._embed, kernels), blocks, _rms(self._base.norm))

    def _block(self, index: int, adapter: str | None, kernels: Kernels) -> Block:
        layer = self._base.layers[index]
        attention = layer.self_attn
        return Block(
            index,
            self._sizes,
            attention.scaling,
            self._windows[index],
            attention_norm=_rms(layer.input_layernorm),
            mlp_norm=_rms(layer.post_attention_layernorm),
            activation=kernels.gate,
            head_norm=partial(self._norm_heads, attention) if hasattr(attention, "q_norm") else _unchanged,
            **{name: projection.under(adapter, self._format) for name, projection in self._projections[index].items()},
        )

    def _embed(self, kernels: Kernels, tokens: Tokens) -> tuple[Tensor, Operation]:
        states = self._base.embed_tokens(tokens.ids)
        cos, sin = (part[0, :, None] for part in self._base.rotary_emb(states, tokens.positions[None]))
        first, second = sin.chunk(2, dim=2)
        angles = [cos, torch.cat([-first, second], dim=2)]
        if hardware.on_cpu(states):  # where a loop over one head at a time is slow
            angles = [part.repeat(1, self._sizes.heads + self._sizes.key_heads, 1) for part in angles]
        return states, lambda heads: kernels.rotate(heads, *angles)

    def _norm_heads(self, attention: Any, heads: Tensor) -> Tensor:
        query, key = heads.split([self._sizes.heads, self._sizes.key_heads], dim=1)
        return torch.cat([_rms(attention.q_norm)(query), _rms(attention.k_norm)(key)], dim=1)


class Gpt2:
    def __init__(self, base: Any, sizes: ModelDims, join: Join, windows: Mapping[int, Window]) -> None:
        self._base, self._sizes, self._windows, self._format = base, sizes, windows, base.dtype
        self._projections = [
            {
                "query_key_value": Projection(layer.attn, ("c_attn",), join),
                "mix_heads": Projection(layer.attn, ("c_proj",), join),
                "widen": Projection(layer.mlp, ("c_fc",), join),
                "narrow": Projection(layer.mlp, ("c_proj",), join),
            }
            for layer in base.h
        ]

    def under(self, adapter: str | None, kernels: Kernels) -> Stack:
        blocks = [self._block(index, adapter) for index in range(self._sizes.layers)]
        return Stack(self._embed, blocks, self._base.ln_f)

    def _block(self, index: int, adapter: str | None) -> Block:
        layer = self._base.h[index]
        return Block(
            index,
            self._sizes,
            layer.attn.scaling,
            self._windows[index],
            attention_norm=layer.ln_1,
            mlp_norm=layer.ln_2,
            activation=layer.mlp.act,
            head_norm=_unchanged,
            **{name: projection.under(adapter, self._format) for name, projection in self._projections[index].items()},
        )

    def _embed(self, tokens: Tokens) -> tuple[Tensor, Operation]:
        return self._base.wte(tokens.ids) + self._base.wpe(tokens.positions), _unchanged


LAYOUTS: dict[str, type[Llama] | type[Gpt2]] = {"llama": Llama, "gpt2": Gpt2}


def _unchanged(states: Tensor) -> Tensor:
    return states


def _rms(norm: Any) -> Operation:
    return partial(rms_norm, weight=norm.weight, epsilon=norm.variance_epsilon)
