"""One model, ready to compute rows of examples under any of its adapters."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from packtrain.config.sections import Precision, TeacherQuantization
from packtrain.distributed import collectives, hardware
from packtrain.distributed.fsdp import ShardedModel, local_shard, shard_count
from packtrain.errors import Failure
from packtrain.models import full_finetune
from packtrain.models.engine import cpu_threads
from packtrain.models.engine.engine import Engine
from packtrain.models.engine.packing import START, PackedBatch, Place, dummy_batch, own_examples, pack
from packtrain.models.engine.self_check import choose_paths
from packtrain.models.engine.token_budget import TokenBudget
from packtrain.models.hf import rwkv
from packtrain.models.hf.dims import FlopCounter
from packtrain.models.hf.families import context_length, family_of
from packtrain.models.hf.loading import linear_layers, load_meta_model, load_model, precision_for, room_for
from packtrain.models.lora import Adapters
from packtrain.models.ops import fp8
from packtrain.models.ops.attention import Attend, Tokens
from packtrain.models.ops.quantization import quantizing, take_over
from packtrain.types import Example

Result = TypeVar("Result")


def _cure_for_no_room(is_quantized: bool, frozen: bool, may_shard: bool = True) -> str:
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
        self.device, self.dtype = hardware.device(), hardware.resolve_dtype(precision_for(folder, precision))
        with room_for(folder, _cure_for_no_room(bool(quantization), frozen, may_shard)):
            self.fsdp = self._shard(folder, frozen) if may_shard and not quantization else None
            self.model = self.fsdp.model if self.fsdp else self._load(folder, quantization, frozen)
            config = self.model.config.to_dict() | {"quantization_config": None}
            self.family, self.context_length = family_of(config), context_length(config)
            self.engine = Engine(self.model, self.family, self.dtype, frozen, self.fsdp)
            choose_paths(self.engine)
        self.model.requires_grad_(not frozen)
        self.dims = self.engine.sizes
        self.adapters, self.flop_counter = Adapters(self.model, self.family), FlopCounter(self.dims, frozen)
        spare_bytes = self.engine.spare_bytes if frozen else self._spare_while_learning()
        self.token_budget = TokenBudget.of(self.dims, self.dtype.itemsize, spare_bytes, self.device.type == "cpu")
        self.token_budget.may_retry = not self.fsdp

    def pack(self, examples: Iterable[Example], in_order: bool = True, place: Place = START) -> list[PackedBatch]:
        return pack(
            examples, self.token_budget.micro_batch, self.device, cpu_threads.count(self.device), in_order, place
        )

    def map_batches(self, compute: Callable[[PackedBatch], Tensor], examples: Sequence[Example]) -> Tensor:
        """The results for all the examples, in their order, from all ranks and from rows as large as will fit."""
        own, _ = own_examples(examples, in_order=True)
        parts = self.infer(lambda: self.token_budget.fitting(lambda: cpu_threads.map_rows(compute, self.pack(own))))
        return collectives.all_gather_cat(parts, self.device)

    def infer(self, work: Callable[[], Result]) -> Result:
        """Any number of passes with no gradient, while the other ranks make theirs."""
        if not self.fsdp:
            return work()
        shards, row = self.fsdp, dummy_batch(self.device)
        with torch.no_grad(), shards.in_step(lambda: shards.forward(lambda: self.read(None, row, row.answer_ends))):
            return shards.forward(work)

    def read(self, adapter: str | None, row: PackedBatch, places: Tensor, attend: Attend | None = None) -> Tensor:
        """The last layer's states at some places of a row: [places, width]."""
        engine, keys = self.engine, sum(row.segments.keys)
        tokens = len(row.input_ids) if engine.packs else keys  # unpacked, a shared prompt is computed for each answer
        recompute = torch.is_grad_enabled() and not self.token_budget.keeps(tokens, keys)
        self.flop_counter.layers(len(row.input_ids), row.segments.links, len(places))
        if engine.packs:
            attend = attend or engine.attention(row.segments)
            return engine.under(adapter)(Tokens(row.input_ids, row.positions, attend, places, recompute))
        engine.stock.choose(adapter)
        with engine.stock.recomputing(recompute):
            return engine.unpacked.states(row.examples, places)

    def _shard(self, folder: Path, frozen: bool) -> ShardedModel | None:
        bytes_per_weight = self.dtype.itemsize if frozen else 4 + full_finetune.BYTES_TO_LEARN
        count = shard_count(lambda: load_meta_model(folder).num_parameters() * bytes_per_weight)
        return ShardedModel(lambda: load_model(folder, dtype="auto"), count, self.dtype, frozen) if count > 1 else None

    def _load(self, folder: Path, quantization: TeacherQuantization | None, frozen: bool) -> Any:
        if quantization == "fp8":
            fp8.require_hardware()
            model = load_model(folder, dtype=self.dtype)
            fp8.convert(model, linear_layers(model).values())
        else:
            options = {"quantization_config": quantizing(quantization, self.dtype)} if quantization else {}
            model = load_model(folder, dtype=self.dtype if frozen else torch.float32, device_map=self.device, **options)
        take_over(list(linear_layers(model).values()))
        if model.config.model_type == "rwkv":
            rwkv.take_over(model)
        if not frozen:
            full_finetune.compute_in(model, self.dtype)
        return model

    def _spare_while_learning(self) -> int:
        spare, weights = self.engine.spare_bytes, sum(local_shard(weight).numel() for weight in self.model.parameters())
        needed = full_finetune.BYTES_TO_LEARN * weights
        if needed > spare:
            raise Failure(
                f"Training every weight needs {needed / 2**30:.3g} GiB beside the model, and the device has "
                f"{spare / 2**30:.3g} left: {_cure_for_no_room(False, frozen=False)}."
            )
        return spare - needed
