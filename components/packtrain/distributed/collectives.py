"""Collectives over a step's ranks, which all run the same code on the same batch, and each compute a part of it.

Every rank must make these calls in the same order. With one process they do nothing.
"""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from torch import Tensor, distributed

from packtrain.distributed.partition import partition
from packtrain.progress import waiting

DEVICE_TIMEOUT = timedelta(minutes=30)  # a rank that is this late with a gradient hangs
HOST_TIMEOUT = timedelta(hours=12)  # for one that fetches or stores a large model; one that dies is missed at once
BUCKET_TENSORS = 64
_OTHERS = "the other ranks"

T = TypeVar("T")


def init_process_group() -> None:
    """Join the group that torchrun's variables describe: with NCCL on GPUs, and gloo on CPUs."""
    with waiting(_OTHERS):
        PartialState(cpu=not torch.cuda.is_available(), timeout=DEVICE_TIMEOUT)
        _cpu_group()


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def local_world_size() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"]) if distributed.is_initialized() else 1


def is_rank0() -> bool:
    return rank() == 0


def local_indices(weights: Sequence[int], in_order: bool) -> list[int]:
    """Return the indices of this rank's items, which weigh about as much as any other's. It may have none."""
    return partition(weights, world_size(), in_order)[rank()] if world_size() > 1 else list(range(len(weights)))


def map_over_ranks(compute: Callable[[list[int]], Sequence[T]], weights: Sequence[int]) -> list[T]:
    """Each rank computes the results for its indices, and gets all of them, in order."""
    own = local_indices(weights, in_order=False)
    results = dict(chain.from_iterable(all_gather_object(list(zip(own, compute(own), strict=True)))))
    return [results[index] for index in range(len(weights))]


def all_gather_object(item: T) -> list[T]:
    items = [item] * world_size()
    if world_size() > 1:
        with waiting(_OTHERS):
            distributed.all_gather_object(items, item, _cpu_group())
    return items


def broadcast_from_rank0(item: T) -> T:
    return all_gather_object(item)[0]


def all_reduce_min(amount: int) -> int:
    return min(all_gather_object(amount))


def all_reduce_any(flag: bool) -> bool:
    if world_size() == 1:
        return flag
    votes = torch.tensor(int(flag))
    with waiting(_OTHERS):
        distributed.all_reduce(votes, group=_cpu_group())
    return bool(votes)


def barrier() -> None:
    """Wait on the host, which can wait for hours and handles signals, before NCCL, which does neither."""
    all_reduce_any(False)


def all_gather_cat(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    if world_size() > 1:
        parts = [*chain.from_iterable(all_gather_object([part.cpu() for part in parts]))]
    return torch.cat(list(parts)).to(device)


def all_reduce_sum(tensors: Sequence[Tensor]) -> None:
    """Sum each tensor over the ranks, in place, in flattened buckets."""
    barrier()
    for start in range(0, len(tensors) if world_size() > 1 else 0, BUCKET_TENSORS):
        bucket = list(tensors[start : start + BUCKET_TENSORS])
        flat = torch.cat([tensor.flatten() for tensor in bucket])
        distributed.all_reduce(flat)
        for tensor, total in zip(bucket, flat.split([tensor.numel() for tensor in bucket]), strict=True):
            tensor.copy_(total.view_as(tensor))


@cache
def _cpu_group() -> Any:
    """Return the gloo group, which carries all but gradients and weights, so that no GPU has to wait."""
    return distributed.new_group(backend="gloo", timeout=HOST_TIMEOUT)
