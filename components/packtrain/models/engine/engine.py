"""A model's arithmetic, by whichever fast paths are switched on."""

import os
import shutil
from collections.abc import Callable
from enum import StrEnum
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from packtrain.distributed import hardware
from packtrain.distributed.fsdp import ShardedModel
from packtrain.models.engine import forward_fused
from packtrain.models.engine.forward_hf import Stock
from packtrain.models.engine.forward_padded import Unpacked
from packtrain.models.generation.cuda_graphs import Replay, Step
from packtrain.models.generation.kv_cache import Cache, FlashCache, PlainCache
from packtrain.models.hf.dims import ModelDims
from packtrain.models.hf.families import Family
from packtrain.models.ops import kernels
from packtrain.models.ops.attention import Attend, FlashAttention, PlainAttention, Segments, Tokens
from packtrain.models.ops.attention_cpu import blocked_attention
from packtrain.models.ops.frozen_linear import Matrix, PackedMatrix
from packtrain.models.ops.fused_lora import Join, Operation, side_by_side

PACKED_SHARE = 1 / 8  # of the memory: packing holds the weights three times for a moment, and then twice

Forward = Callable[[Tokens], Tensor]


class FastPath(StrEnum):
    HEAD = "the plain head"  # the logits are one product of the last states, and nothing more
    PACKING = "packed rows"  # with our attention and our cache
    CACHE = "its own cache"  # for a model that is not packed
    LAYERS = "lean layers"
    BLOCKS = "blocked attention"
    FLASH = "flash attention"
    COMPILED = "compiled kernels"
    GRAPHS = "CUDA graphs"

    def goes_with(self, paths: set["FastPath"]) -> bool:
        if self is FastPath.CACHE:
            return FastPath.PACKING not in paths
        needs = {FastPath.PACKING: FastPath.HEAD, FastPath.COMPILED: FastPath.LAYERS}
        return self is FastPath.HEAD or needs.get(self, FastPath.PACKING) in paths


def worth_packing(model: Any) -> bool:
    """In float32 the second copy would cost twice the memory, for less gain."""
    native = model.device.type == "cpu" and model.dtype == torch.bfloat16 and hardware.has_bfloat16()
    quantized = getattr(model, "is_quantized", False)
    return native and not quantized and model.get_memory_footprint() < PACKED_SHARE * hardware.memory()


class Engine:
    def __init__(
        self, model: Any, family: Family, dtype: torch.dtype, frozen: bool = True, shards: ShardedModel | None = None
    ) -> None:
        self.model, self.family, self.dtype, self.sizes = model, family, dtype, ModelDims.of(model)
        self.device: torch.device = model.device
        self.paths: set[FastPath] = set()
        self.stock, self.unpacked = Stock(model), Unpacked(model)
        self.shards, self._frozen = shards, frozen
        self._layout = family.layout if frozen and not shards else None  # lean layers need whole weights that stay put
        self._stored_bytes: int = shards.held_bytes if shards else model.get_memory_footprint()
        self._packs_weights = bool(self._layout) and worth_packing(model)

    @property
    def candidates(self) -> list[FastPath]:
        """The fast paths that are meant for this model, each after those that it needs."""
        packs = self.family.packs and not self.model.config.is_encoder_decoder
        unfit = {FastPath.PACKING: not packs, FastPath.LAYERS: not self._layout, FastPath.GRAPHS: self.shards}
        return [
            path
            for path in (FastPath.HEAD, FastPath.PACKING, FastPath.CACHE, *self.device_paths)
            if not unfit.get(path)
        ]

    @property
    def device_paths(self) -> list[FastPath]:
        if self.device.type != "cuda":
            return [FastPath.LAYERS, FastPath.BLOCKS] if self.device.type == "cpu" else [FastPath.LAYERS]
        flash = [FastPath.FLASH] if self.dtype == torch.bfloat16 else []
        compiler = shutil.which(os.environ.get("CC", "gcc"))  # which Triton needs
        compiled = [FastPath.COMPILED] if compiler and self._layout == "llama" else []
        return [FastPath.LAYERS, *flash, *compiled, FastPath.GRAPHS]

    @property
    def packs(self) -> bool:
        return FastPath.PACKING in self.paths

    @property
    def lm_head(self) -> Operation:
        """From last states to logits. A `Matrix`, if it is no more than that and never changes."""
        if FastPath.HEAD not in self.paths:
            return self.unpacked.head
        layer: torch.nn.Linear = self.model.get_output_embeddings()
        if FastPath.LAYERS in self.paths:
            return self._lean_head
        return Matrix(layer.weight, layer.bias) if self._frozen else layer

    @property
    def spare_bytes(self) -> int:
        on_gpu = self.device.type == "cuda"
        held = torch.cuda.memory_allocated() if on_gpu else self._stored_bytes * (1 + self._packs_weights)
        return hardware.memory() - held - (self._gathered_bytes if self.shards else 0)

    @property
    def _gathered_bytes(self) -> int:
        """The embeddings, the head, and two layers, each twice while it is copied; and their float32 gradients."""
        weights = 2 * self.sizes.vocabulary * self.sizes.width + 2 * self.sizes.layer_weights
        return weights * (2 * self.dtype.itemsize + (0 if self._frozen else 4))

    def switch(self, path: FastPath, on: bool) -> None:
        self.paths = self.paths | {path} if on else self.paths - {path}
        if path is FastPath.PACKING:
            self.stock.replace_attention(on)

    def under(self, adapter: str | None) -> Forward:
        """The layers for packed rows, with this adapter's weights as they are now. No adapter is the frozen model."""
        if FastPath.LAYERS not in self.paths:
            self.stock.choose(adapter)
            return self.stock
        return self._lean.under(adapter, kernels.compiled() if FastPath.COMPILED in self.paths else kernels.eager())

    def attention(self, segments: Segments) -> Attend:
        if FastPath.FLASH in self.paths:
            return FlashAttention(segments)
        return blocked_attention(segments) if FastPath.BLOCKS in self.paths else PlainAttention(segments)

    def cache(self, slots: int, prompt: int, answer: int) -> Cache:
        """For prompts and answers of up to these lengths."""
        kind = FlashCache if FastPath.FLASH in self.paths else PlainCache
        return kind(self.sizes, slots, prompt, answer, like=torch.empty(0, dtype=self.dtype, device=self.device))

    def repeating(self, step: Step) -> Step:
        """`step` must read and write the same tensors each time, and decide nothing by their values."""
        return Replay(step) if FastPath.GRAPHS in self.paths else step

    def free_unused_weights(self) -> None:
        """Once the paths are final. Packed weights replace the model's own, which then read as NaN."""
        vars(self).pop("_lean_head", None)  # a scorer never asks for it again
        if FastPath.LAYERS not in self.paths:
            vars(self).pop("_lean", None)
        elif self._packs_weights:
            for module in self.model.base_model.modules():
                for weight in module.parameters(recurse=False):
                    if weight.ndim == 2 and not isinstance(module, torch.nn.Embedding):
                        weight.data = weight.new_full((), torch.nan).expand_as(weight)  # peft still asks its shape
                    else:
                        weight.data = weight.clone()  # or it would keep the whole file mapped

    @property
    def _join(self) -> Join:
        return partial(side_by_side, kind=PackedMatrix if self._packs_weights else Matrix)

    @cached_property
    def _lean(self) -> forward_fused.Llama | forward_fused.Gpt2:
        assert self._layout
        return forward_fused.LAYOUTS[self._layout](
            self.model.base_model, self.sizes, self._join, dict(self.stock.windows())
        )

    @cached_property
    def _lean_head(self) -> Matrix:
        return self._join([self.model.get_output_embeddings()])
