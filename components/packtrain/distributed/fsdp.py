"""A model too large for one device, with its weights divided among the ranks by FSDP2.

A layer is gathered while it computes, so all ranks must make the same number of passes. One that has run out of work
makes idle passes until the last has finished. Adapters are small, and every rank holds them whole.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from packtrain import process
from packtrain.distributed import collectives, hardware
from packtrain.errors import BadInput

WEIGHTS_SHARE = 0.6  # of a device's memory, at most; the rest is for activations and the cache

Result = TypeVar("Result")


def shard_count(model_bytes: Callable[[], int]) -> int:
    """Among how many ranks to divide the model: as a node has, if that will do, since their links are the fastest."""
    asked = os.environ.get(process.SHARD_VARIABLE) or "auto"
    if asked not in process.SHARD_CHOICES:
        raise BadInput(f"{process.SHARD_VARIABLE} cannot be `{asked}`: choose from {', '.join(process.SHARD_CHOICES)}.")
    if collectives.world_size() == 1 or asked == "never":
        return 1
    needed = model_bytes()
    room = WEIGHTS_SHARE * collectives.all_reduce_min(hardware.memory())
    choices = (shards for shards in (1, collectives.local_world_size()) if shards > 1 or asked == "auto")
    return next((shards for shards in choices if needed <= room * shards), collectives.world_size())


class ShardedModel:
    def __init__(self, load: Callable[[], Any], count: int, dtype: torch.dtype, frozen: bool) -> None:
        if hardware.device().type == "cpu":
            process.return_large_blocks()
        # As stored, the weights are only a mapping of the files, which a node's ranks share. Each keeps its part.
        self.model = load().requires_grad_(not frozen)
        self.count, self._root = count, _Root(self.model)
        layers = [module for module in self.model.modules() if isinstance(module, GradientCheckpointingLayer)]
        policy = MixedPrecisionPolicy(dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
        mesh, held_as = _mesh(count), dtype if frozen else torch.float32
        for unit in [*layers, self._root]:
            for weight in unit.parameters():
                if not isinstance(weight, DTensor):
                    weight.data = weight.data.to(hardware.device(), held_as)
            fully_shard(unit, mesh=mesh, mp_policy=policy, reshard_after_forward=unit is not self._root)
        self._root.set_reshard_after_backward(False, recurse=False)

    @property
    def held_bytes(self) -> int:
        return sum(local_shard(weight).nbytes for weight in self.model.parameters())

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """What lies outside the layers, which every pass needs: the embeddings and the head."""
        collectives.barrier()  # the first may be storing a checkpoint
        self._root.unshard()
        yield
        self._root.reshard()

    @contextmanager
    def in_step(self, idle_pass: Callable[[], object]) -> Iterator[None]:
        """Before each pass the ranks tell each other whether they have work left."""

        def announce(*_: object) -> None:
            collectives.all_reduce_any(True)

        with self.gathered():
            with self.model.get_input_embeddings().register_forward_pre_hook(announce):
                yield
            while collectives.all_reduce_any(False):
                idle_pass()

    def forward(self, compute: Callable[[], Result]) -> Result:
        """To FSDP, all that `compute` does is one forward of the model."""
        result: Result = self._root(compute)
        return result

    def recover(self) -> None:
        """From a pass that raised an error on every rank."""
        self._root.reset_iter_state()
        self._root.unshard()


class _Root(nn.Module):
    """We call a model's body and its head apart, and so never its own forward."""

    unshard: Any
    reshard: Any
    reset_iter_state: Any
    set_reshard_after_backward: Any

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], object]) -> object:
        return compute()


def _mesh(shards: int) -> DeviceMesh:
    kind, copies = hardware.device().type, collectives.world_size() // shards
    if copies == 1:
        return init_device_mesh(kind, (shards,))
    return init_device_mesh(kind, (copies, shards), mesh_dim_names=("copies", "shards"))


def is_sharded(tensor: Tensor) -> bool:
    return isinstance(tensor, DTensor)


def local_shard(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def full_tensor(tensor: Tensor) -> Tensor:
    """If it is sharded, every rank must ask."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gather_to_rank0(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Whole copies for the first rank to store, gathered one at a time. The others get none."""
    wholes = ((name, full_tensor(tensor.detach())) for name, tensor in tensors.items())
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in wholes if collectives.is_rank0()}


def scatter_from_rank0(tensor: Tensor | None, like: Tensor) -> Tensor:
    """A copy of the first rank's tensor, placed as `like` is. The others give None."""
    whole = torch.empty(like.shape, dtype=like.dtype, device=like.device)
    if collectives.is_rank0():
        assert tensor is not None
        whole.copy_(tensor)
    if collectives.world_size() > 1:
        distributed.broadcast(whole, src=0)
    if isinstance(like, DTensor):
        return distribute_tensor(whole, like.device_mesh, like.placements, src_data_rank=None).clone()
    return whole
