"""FSDP2, for a model too large for one device.

A layer is all-gathered while it computes, so all ranks must make the same number of passes. One with no work left
makes dummy passes until the last has finished. Adapters are small, and every rank holds them whole.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from packtrain import process
from packtrain.distributed import collectives, hardware
from packtrain.errors import BadInput

WEIGHTS_SHARE = 0.6  # of a device's memory, at most; the rest is for activations and the KV cache
_CALL = "call_unsharded"

T = TypeVar("T")


def shard_degree(model_bytes: Callable[[], int]) -> int:
    """Choose how many ranks share one copy: those of a node if that will do (HSDP), whose links are the fastest."""
    asked = os.environ.get(process.SHARD_VARIABLE) or "auto"
    if asked not in process.SHARD_CHOICES:
        raise BadInput(f"{process.SHARD_VARIABLE} cannot be `{asked}`: choose from {', '.join(process.SHARD_CHOICES)}.")
    if collectives.world_size() == 1 or asked == "never":
        return 1
    needed = model_bytes()
    free = hardware.memory() - torch.cuda.memory_allocated()  # a reward model or a teacher may be there already
    room = WEIGHTS_SHARE * collectives.all_reduce_min(free)
    choices = (shards for shards in (1, collectives.local_world_size()) if shards > 1 or asked == "auto")
    return next((shards for shards in choices if needed <= room * shards), collectives.world_size())


class ShardedModel:
    def __init__(self, load: Callable[[], Any], degree: int, dtype: torch.dtype, frozen: bool) -> None:
        if hardware.device().type == "cpu":
            process.return_large_blocks()
        # As stored, the weights are only a mapping of the files, which a node's ranks share. Each keeps its part.
        self.model = load().requires_grad_(not frozen)
        self._root = _Root(self.model)
        layers = [module for module in self.model.modules() if isinstance(module, GradientCheckpointingLayer)]
        policy = MixedPrecisionPolicy(dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
        mesh = _mesh(degree)
        for unit in [*layers, self._root]:
            for weight in unit.parameters():
                if not isinstance(weight, DTensor):
                    weight.data = weight.data.to(hardware.device(), dtype if frozen else torch.float32)
            fully_shard(unit, mesh=mesh, mp_policy=policy, reshard_after_forward=unit is not self._root)
        for layer in layers:
            setattr(layer, _CALL, lambda compute, hidden_states: compute(hidden_states))
            register_fsdp_forward_method(layer, _CALL)
        self._root.set_reshard_after_backward(False, recurse=False)

    @property
    def local_bytes(self) -> int:
        return sum(local_shard(weight).nbytes for weight in self.model.parameters())

    @contextmanager
    def unsharded_root(self) -> Iterator[None]:
        """Keep the embeddings and the LM head gathered, since every pass needs them."""
        collectives.barrier()  # rank 0 may be storing a checkpoint
        self._root.unshard()
        yield
        self._root.reshard()

    @contextmanager
    def join(self, dummy_pass: Callable[[], object]) -> Iterator[None]:
        """Allow uneven inputs, as DDP's `join` does: before each pass the ranks say whether they have work left."""

        def announce(*_: object) -> None:
            collectives.all_reduce_any(True)

        with self.unsharded_root():
            with self.model.get_input_embeddings().register_forward_pre_hook(announce):
                yield
            while collectives.all_reduce_any(False):
                dummy_pass()

    def forward(self, compute: Callable[[], T]) -> T:
        """To FSDP, all that `compute` does is one forward of the model."""
        result: T = self._root(compute)
        return result

    def recover(self) -> None:
        """Reset FSDP after a pass that raised an error on every rank."""
        self._root.reset_iter_state()
        self._root.unshard()


class _Root(nn.Module):
    """We call a model's body and its LM head apart, and so never its own forward."""

    unshard: Any
    reshard: Any
    reset_iter_state: Any
    set_reshard_after_backward: Any

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], object]) -> object:
        return compute()


def call_unsharded(layer: nn.Module, compute: Callable[[Tensor], Tensor], hidden_states: Tensor) -> Tensor:
    """Compute in the place of a layer's own forward. If it is sharded, FSDP gathers it for both passes."""
    return getattr(layer, _CALL)(compute, hidden_states) if isinstance(layer, FSDPModule) else compute(hidden_states)


def _mesh(degree: int) -> DeviceMesh:
    if (replicas := collectives.world_size() // degree) == 1:
        return init_device_mesh(hardware.device().type, (degree,))
    return init_device_mesh(hardware.device().type, (replicas, degree), mesh_dim_names=("dp_replicate", "dp_shard"))


def is_sharded(tensor: Tensor) -> bool:
    return isinstance(tensor, DTensor)


def local_shard(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def full_tensor(tensor: Tensor) -> Tensor:
    """All-gather the tensor if it is sharded, for which every rank must call this."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gather_to_rank0(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Gather full copies into rank 0's host memory, one at a time. The other ranks get none."""
    full = ((name, full_tensor(tensor.detach())) for name, tensor in tensors.items())
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in full if collectives.is_rank0()}


def scatter_from_rank0(tensor: Tensor | None, like: Tensor) -> Tensor:
    """Return a copy of rank 0's tensor, placed as `like` is. The other ranks pass None."""
    full = torch.empty(like.shape, dtype=like.dtype, device=like.device)
    if collectives.is_rank0():
        assert tensor is not None
        full.copy_(tensor)
    if collectives.world_size() > 1:
        distributed.broadcast(full, src=0)
    if isinstance(like, DTensor):
        return distribute_tensor(full, like.device_mesh, like.placements, src_data_rank=None).clone()
    return full
