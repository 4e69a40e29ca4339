"""The fused forward: our own decoder over a transformers model's weights, with QKV and gate-up as one matmul each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.distributed.fsdp import call_unsharded
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.attention import Attention, ModelInput, Window
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.models.ops.fused_lora import FusedLoraLinears, Operation
from packtrain.models.ops.kernels import Kernels
from packtrain.models.ops.kernels_eager import EAGER, rms_norm

AddNorm = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]  # the residual stream and an update → sum, norm
Rope = Callable[[Tensor], Sequence[Tensor]]  # all heads → the queries, keys and values


@dataclass(frozen=True)
class DecoderLayer:
    index: int
    dims: ModelDims
    window: Window
    scale: float
    input_norm: AddNorm
    qkv_proj: Operation
    qk_norm: Operation
    o_proj: Operation
    post_attention_norm: AddNorm
    gate_up_proj: Operation
    activation: Operation
    down_proj: Operation

    def __call__(self, rope: Rope, attention: Attention, keep: Tensor | None, hidden_states: Tensor) -> Tensor:
        """Transform [tokens, hidden_size]. With `keep`, only those tokens go on after attention."""
        residual, normed = self.input_norm(hidden_states, None)
        query, key, value = rope(self.qk_norm(self.qkv_proj(normed).unflatten(1, (-1, self.dims.head_dim))))
        attended = attention(self.index, query, key, value, self.scale, self.window).flatten(1)
        if keep is not None:
            residual, attended = residual.index_select(0, keep), attended.index_select(0, keep)
        residual, normed = self.post_attention_norm(residual, self.o_proj(attended))
        return residual + self.down_proj(self.activation(self.gate_up_proj(normed)))


class FusedForward(ABC):
    LAYERS: ClassVar[str]  # the model's attribute that lists its layers
    LINEARS: ClassVar[dict[str, tuple[str, ...]]]  # a field of DecoderLayer → a layer's module, and the linears in it

    def __init__(
        self,
        base: Any,
        dims: ModelDims,
        dtype: torch.dtype,
        kind: type[FrozenLinear] | None,
        windows: Mapping[int, Window],
    ) -> None:
        self._base, self._dims, self._dtype, self._windows = base, dims, dtype, windows
        self._modules = getattr(base, self.LAYERS)
        self._linears = {
            key: FusedLoraLinears([getattr(module, part) for module in self._modules], names, kind)
            for key, (part, *names) in self.LINEARS.items()
        }

    def layers_with(self, adapter: str | None, kernels: Kernels) -> list[DecoderLayer]:
        linears = {key: each.with_adapter(adapter, self._dtype) for key, each in self._linears.items()}
        layers = []
        for index, module in enumerate(self._modules):
            ops: dict[str, Any] = self._ops(module, kernels) | {key: each[index] for key, each in linears.items()}
            layers.append(DecoderLayer(index, self._dims, self._windows[index], **ops))
        return layers

    def forward(self, layers: Sequence[DecoderLayer], kernels: Kernels, inputs: ModelInput) -> Tensor:
        hidden_states, rope, final_norm = self._embed(inputs, kernels)
        for layer, module in zip(layers, self._modules, strict=True):
            # No token looks at another after the last attention, so the rest can skip those that are not wanted.
            compute = partial(layer, rope, inputs.attention, inputs.output_indices if layer is layers[-1] else None)
            if inputs.checkpointed:
                compute = partial(checkpoint, compute, use_reentrant=False)
            hidden_states = call_unsharded(module, compute, hidden_states)
        return final_norm(hidden_states)

    @abstractmethod
    def _ops(self, layer: Any, kernels: Kernels) -> dict[str, Any]:
        """Return the fields of a DecoderLayer that lie between its linear layers."""

    @abstractmethod
    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Rope, Operation]:
        """Return the embeddings, RoPE at their positions, and the final norm."""

    def _split_heads(self, qkv: Tensor) -> Sequence[Tensor]:
        heads: Sequence[Tensor] = qkv.split([self._dims.num_heads, *[self._dims.num_kv_heads] * 2], dim=1)
        return heads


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
            "input_norm": partial(_add_rms_norm, layer.input_layernorm, kernels),
            "qk_norm": partial(self._qk_norm, layer.self_attn) if hasattr(layer.self_attn, "q_norm") else _identity,
            "post_attention_norm": partial(_add_rms_norm, layer.post_attention_layernorm, kernels),
            "activation": kernels.swiglu,
        }

    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Rope, Operation]:
        embeddings = self._base.embed_tokens(inputs.input_ids)
        cos, sin = (part[0, :, None] for part in self._base.rotary_emb(embeddings, inputs.positions[None]))
        first, second = sin.chunk(2, dim=2)
        angles = [cos, torch.cat([-first, second], dim=2)]
        if hardware.on_cpu(embeddings):  # where broadcasting over the heads is slow
            angles = [part.repeat(1, self._dims.num_heads + self._dims.num_kv_heads, 1) for part in angles]
        kv_heads = self._dims.num_kv_heads
        return (
            embeddings,
            lambda qkv: kernels.rope(qkv, angles[0], angles[1], kv_heads),
            partial(_rms_norm, self._base.norm),
        )

    def _qk_norm(self, self_attn: Any, qkv: Tensor) -> Tensor:
        query, key, value = self._split_heads(qkv)
        return torch.cat([_rms_norm(self_attn.q_norm, query), _rms_norm(self_attn.k_norm, key), value], dim=1)


class Gpt2(FusedForward):
    LAYERS = "h"
    LINEARS: ClassVar = {
        "qkv_proj": ("attn", "c_attn"),
        "o_proj": ("attn", "c_proj"),
        "gate_up_proj": ("mlp", "c_fc"),
        "down_proj": ("mlp", "c_proj"),
    }

    def _ops(self, layer: Any, kernels: Kernels) -> dict[str, Any]:
        norms = {"input_norm": partial(_add_norm, layer.ln_1), "post_attention_norm": partial(_add_norm, layer.ln_2)}
        return {"scale": layer.attn.scaling, "qk_norm": _identity, "activation": layer.mlp.act, **norms}

    def _embed(self, inputs: ModelInput, kernels: Kernels) -> tuple[Tensor, Rope, Operation]:
        return self._base.wte(inputs.input_ids) + self._base.wpe(inputs.positions), self._split_heads, self._base.ln_f


ARCHITECTURES: dict[str, type[Llama | Gpt2]] = {"llama": Llama, "gpt2": Gpt2}


def _identity(tensor: Tensor) -> Tensor:
    return tensor


def _rms_norm(norm: Any, x: Tensor) -> Tensor:
    return rms_norm(x, norm.weight, norm.variance_epsilon)


def _add_rms_norm(norm: Any, kernels: Kernels, residual: Tensor, update: Tensor | None) -> tuple[Tensor, Tensor]:
    weight = norm.weight
    return (EAGER if weight.requires_grad else kernels).add_rms_norm(residual, update, weight, norm.variance_epsilon)


def _add_norm(norm: Operation, residual: Tensor, update: Tensor | None) -> tuple[Tensor, Tensor]:
    total = residual if update is None else residual + update
    return total, norm(total)
