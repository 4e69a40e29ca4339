"""The fused forward: our own decoder over a transformers model's weights, with QKV and gate-up as one matmul each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attention, ModelInput, Window
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.models.ops.fused_lora import FusedLoraLinear, Operation
from packtrain.models.ops.kernels import Kernels, rms_norm


@dataclass(frozen=True)
class DecoderLayer:
    index: int
    dims: ModelDims
    window: Window
    scale: float
    input_norm: Operation
    qkv_proj: Operation
    qk_norm: Operation
    o_proj: Operation
    post_attention_norm: Operation
    gate_up_proj: Operation
    activation: Operation
    down_proj: Operation

    def __call__(self, hidden_states: Tensor, rope: Operation, attention: Attention, keep: Tensor | None) -> Tensor:
        """Transform [tokens, hidden_size]. With `keep`, only those tokens go on after attention."""
        dims = self.dims
        qkv = self.qkv_proj(self.input_norm(hidden_states)).unflatten(1, (-1, dims.head_dim))
        qk, value = qkv.split([dims.num_heads + dims.num_kv_heads, dims.num_kv_heads], dim=1)
        query, key = rope(self.qk_norm(qk)).split([dims.num_heads, dims.num_kv_heads], dim=1)
        attended = attention(self.index, query, key, value, self.scale, self.window).flatten(1)
        if keep is not None:
            hidden_states, attended = hidden_states.index_select(0, keep), attended.index_select(0, keep)
        residual = hidden_states + self.o_proj(attended)
        return residual + self.down_proj(self.activation(self.gate_up_proj(self.post_attention_norm(residual))))


class FusedForward(ABC):
    LAYERS: ClassVar[str]  # the model's attribute that lists its layers
    LINEARS: ClassVar[dict[str, tuple[str, ...]]]  # a field of DecoderLayer → a layer's module, and the linears in it

    def __init__(self, base: Any, dims: ModelDims, kind: type[FrozenLinear], windows: Mapping[int, Window]) -> None:
        self._base, self._dims, self._windows = base, dims, windows
        self._dtype = base.dtype
        self._linears = [
            {key: FusedLoraLinear(getattr(layer, part), names, kind) for key, (part, *names) in self.LINEARS.items()}
            for layer in getattr(base, self.LAYERS)
        ]

    def layers_with(self, adapter: str | None, kernels: Kernels) -> list[DecoderLayer]:
        layers = []
        for index, layer in enumerate(getattr(self._base, self.LAYERS)):
            ops = self._ops(layer, kernels)
            ops |= {key: linear.with_adapter(adapter, self._dtype) for key, linear in self._linears[index].items()}
            layers.append(DecoderLayer(index, self._dims, self._windows[index], **ops))
        return layers

    def forward(self, layers: Sequence[DecoderLayer], kernels: Kernels, inputs: ModelInput) -> Tensor:
        hidden_states, rope, final_norm = self._embed(inputs, kernels)
        for layer in layers:
            # No token looks at another after the last attention, so the rest can skip those that are not wanted.
            args = hidden_states, rope, inputs.attention, inputs.output_indices if layer is layers[-1] else None
            hidden_states = checkpoint(layer, *args, use_reentrant=False) if inputs.checkpointed else layer(*args)
        return final_norm(hidden_states)

    @abstractmethod
    def _ops(self, layer: Any, kernels: Kernels) -> dict[str, Any]:
        """Return the fields of a DecoderLayer that lie between its linear layers."""

    @abstractmethod
    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Operation, Operation]:
        """Return the embeddings, RoPE at their positions, and the final norm."""


class Llama(FusedForward):
    """Also serves InternLM3, Mistral, Qwen2 with its biases, and Qwen3 with its QK norm."""

    LAYERS = "layers"
    LINEARS: ClassVar = {
        "qkv_proj": ("self_attn", "q_proj", "k_proj", "v_proj"),
        "o_proj": ("self_attn", "o_proj"),
        "gate_up_proj": ("mlp", "gate_proj", "up_proj"),
        "down_proj": ("mlp", "down_proj"),
    }

    def _ops(self, layer: Any, kernels: Kernels) -> dict[str, Any]:
        return {
            "scale": layer.self_attn.scaling,
            "input_norm": _rms_norm(layer.input_layernorm),
            "qk_norm": partial(self._qk_norm, layer.self_attn) if hasattr(layer.self_attn, "q_norm") else _identity,
            "post_attention_norm": _rms_norm(layer.post_attention_layernorm),
            "activation": kernels.swiglu,
        }

    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Operation, Operation]:
        embeddings = self._base.embed_tokens(inputs.input_ids)
        cos, sin = (part[0, :, None] for part in self._base.rotary_emb(embeddings, inputs.positions[None]))
        first, second = sin.chunk(2, dim=2)
        angles = [cos, torch.cat([-first, second], dim=2)]
        if hardware.on_cpu(embeddings):  # where broadcasting over the heads is slow
            angles = [part.repeat(1, self._dims.num_heads + self._dims.num_kv_heads, 1) for part in angles]
        return embeddings, lambda qk: kernels.rope(qk, *angles), _rms_norm(self._base.norm)

    def _qk_norm(self, self_attn: Any, qk: Tensor) -> Tensor:
        query, key = qk.split([self._dims.num_heads, self._dims.num_kv_heads], dim=1)
        return torch.cat([_rms_norm(self_attn.q_norm)(query), _rms_norm(self_attn.k_norm)(key)], dim=1)


class Gpt2(FusedForward):
    LAYERS = "h"
    LINEARS: ClassVar = {
        "qkv_proj": ("attn", "c_attn"),
        "o_proj": ("attn", "c_proj"),
        "gate_up_proj": ("mlp", "c_fc"),
        "down_proj": ("mlp", "c_proj"),
    }

    def _ops(self, layer: Any, kernels: Kernels) -> dict[str, Any]:
        norms = {"input_norm": layer.ln_1, "qk_norm": _identity, "post_attention_norm": layer.ln_2}
        return {"scale": layer.attn.scaling, "activation": layer.mlp.act, **norms}

    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Operation, Operation]:
        return self._base.wte(inputs.input_ids) + self._base.wpe(inputs.positions), _identity, self._base.ln_f


ARCHITECTURES: dict[str, type[Llama | Gpt2]] = {"llama": Llama, "gpt2": Gpt2}


def _identity(tensor: Tensor) -> Tensor:
    return tensor


def _rms_norm(norm: Any) -> Operation:
    return partial(rms_norm, weight=norm.weight, epsilon=norm.variance_epsilon)
