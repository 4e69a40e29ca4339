"""One loaded model, which computes the hidden states of micro-batches under any of its adapters."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.utils import parametrize

from packtrain.config.sections import Precision, TeacherQuantization
from packtrain.distributed import collectives, hardware
from packtrain.distributed.fsdp import ShardedModel, local_shard, shard_degree
from packtrain.errors import BadInput, Failure
from packtrain.models import full_finetune
from packtrain.models.engine.cpu_threads import concurrency, map_micro_batches
from packtrain.models.engine.engine import Engine
from packtrain.models.engine.packing import START, Offset, PackedBatch, dummy_batch, local_examples, pack
from packtrain.models.engine.self_check import enable_fast_paths
from packtrain.models.engine.token_budget import TokenBudget
from packtrain.models.hf import rwkv
from packtrain.models.hf.dims import FlopCounter
from packtrain.models.hf.families import context_length, family_of
from packtrain.models.hf.loading import explain_oom, linear_layers, load_meta_model, load_model, precision_for
from packtrain.models.lora import Adapters
from packtrain.models.ops.attention import Attention, ModelInput
from packtrain.models.ops.quantization import bitsandbytes_config, convert_to_fp8, patch_quantized_layers
from packtrain.types import Example

T = TypeVar("T")


def _oom_advice(is_quantized: bool, frozen: bool, may_shard: bool = True) -> str:
    if not may_shard:
        return "a teacher must fit on each GPU, so use larger ones, or set `distill.teacher_quantization: nf4`"
    if is_quantized:
        return "unset `quantization`, and use enough GPUs to shard it"
    smaller = "`quantization: nf4`" if frozen else "`full: false` under `sft` or `distill`"
    return f"use more GPUs or larger ones, or set {smaller}"


class Backbone:
    def __init__(
        self,
        folder: Path,
        precision: Precision,
        quantization: TeacherQuantization | None = None,
        frozen: bool = True,
        may_shard: bool = True,
    ) -> None:
        self.device = hardware.device()
        self.dtype = hardware.resolve_dtype(precision_for(folder, precision))
        with explain_oom(folder, _oom_advice(bool(quantization), frozen, may_shard)):
            self.fsdp = self._load_sharded(folder, frozen) if may_shard and not quantization else None
            self.model = self.fsdp.model if self.fsdp else self._load(folder, quantization, frozen)
            config = self.model.config.to_dict() | {"quantization_config": None}
            self.context_length = context_length(config)
            self.engine = Engine(self.model, family_of(config), self.dtype, frozen, self.fsdp)
            enable_fast_paths(self.engine)
        self.model.requires_grad_(not frozen)
        self.dims = self.engine.dims
        self.adapters = Adapters(self.engine)
        self.flop_counter = FlopCounter(self.dims, frozen)
        free_bytes = self.engine.free_bytes if frozen else self._free_bytes_in_full_finetuning()
        self.token_budget = TokenBudget.of(self.dims, self.dtype.itemsize, free_bytes, self.device.type == "cpu")
        self.token_budget.may_retry = not self.fsdp

    def pack(self, examples: Sequence[Example], in_order: bool = True, offset: Offset = START) -> list[PackedBatch]:
        budget, device = self.token_budget, self.device
        room_for = partial(budget.room_for, packs=self.engine.packs)
        return pack(examples, budget.micro_batch, device, concurrency(device), in_order, offset, room_for)

    def map_batches(self, compute: Callable[[PackedBatch], Tensor], examples: Sequence[Example]) -> Tensor:
        """Run `compute` on micro-batches as large as fit, over all ranks, and concatenate the results in order."""
        local, _ = local_examples(examples, in_order=True)
        retry_on_oom = self.token_budget.retry_on_oom
        parts = self.run_inference(lambda: retry_on_oom(lambda: map_micro_batches(compute, self.pack(local))))
        return collectives.all_gather_cat(parts, self.device)

    def run_inference(self, work: Callable[[], T]) -> T:
        """Make any number of forward passes with no gradient, while the other ranks make theirs."""
        if not (fsdp := self.fsdp):
            with parametrize.cached():  # trained weights are cast once, and not for each token that is decoded
                return work()
        dummy = dummy_batch(self.device)
        dummy_pass = partial(fsdp.forward, lambda: self.hidden_states(None, dummy, dummy.answer_ends))
        with torch.no_grad(), fsdp.join(dummy_pass):
            return fsdp.forward(work)

    def hidden_states(
        self, adapter: str | None, batch: PackedBatch, indices: Tensor, attention: Attention | None = None
    ) -> Tensor:
        """Return the last hidden states at some indices of a micro-batch: [indices, hidden_size]."""
        engine = self.engine
        keys = sum(batch.segments.key_lens)
        tokens = len(batch.input_ids) if engine.packs else keys  # padded, a shared prompt is computed for each answer
        checkpointed = torch.is_grad_enabled() and not self.token_budget.fits_activations(tokens, keys)
        self.flop_counter.add_layers(len(batch.input_ids), batch.segments.query_key_pairs, len(indices))
        if engine.packs:
            attention = attention or engine.attention(batch.segments)
            inputs = ModelInput(batch.input_ids, batch.positions, attention, indices, checkpointed)
            return engine.forward_with(adapter)(inputs)
        engine.set_adapter(adapter)
        with engine.hf.activation_checkpointing(checkpointed):
            return engine.padded.hidden_states(batch.examples, indices)

    def _load_sharded(self, folder: Path, frozen: bool) -> ShardedModel | None:
        bytes_per_param = self.dtype.itemsize if frozen else 4 + full_finetune.TRAINING_BYTES_PER_PARAM
        degree = shard_degree(lambda: load_meta_model(folder).num_parameters() * bytes_per_param)
        if degree == 1:
            return None
        return ShardedModel(lambda: load_model(folder, dtype="auto"), degree, self.dtype, frozen)

    def _load(self, folder: Path, quantization: TeacherQuantization | None, frozen: bool) -> Any:
        if quantization == "fp8":
            if not hardware.has_fp8():
                raise BadInput("FP8 needs a GPU of compute capability 8.9, such as an L4 or H100: choose int8 instead.")
            model = load_model(folder, dtype=self.dtype)
            convert_to_fp8(model, linear_layers(model).values())
        else:
            options = {"quantization_config": bitsandbytes_config(quantization, self.dtype)} if quantization else {}
            model = load_model(folder, dtype=self.dtype if frozen else torch.float32, device_map=self.device, **options)
        patch_quantized_layers(linear_layers(model).values())
        if model.config.model_type == "rwkv":
            rwkv.patch_layers(model)
        if not frozen:
            full_finetune.use_mixed_precision(model, self.dtype)
        return model

    def _free_bytes_in_full_finetuning(self) -> int:
        free = self.engine.free_bytes
        needed = full_finetune.TRAINING_BYTES_PER_PARAM * sum(local_shard(p).numel() for p in self.model.parameters())
        if needed > free:
            raise Failure(
                f"Training every weight needs {needed / 2**30:.3g} GiB beside the model, and the device has "
                f"{free / 2**30:.3g} left: {_oom_advice(False, frozen=False)}."
            )
        return free - needed
