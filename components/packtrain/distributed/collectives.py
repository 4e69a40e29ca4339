"""The processes that share a step. All run the same code on the same batch, and each computes a part of it.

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

from packtrain.distributed.partition import share_out
from packtrain.progress import waiting

COMPUTING_TIMEOUT = timedelta(minutes=30)  # a rank that is this late with a gradient hangs
WAITING_TIMEOUT = timedelta(hours=12)  # for one that fetches or stores a large model; one that dies is missed at once
TENSORS_AT_ONCE = 64
_OTHERS = "the other ranks"

Item = TypeVar("Item")
Result = TypeVar("Result")


def init_process_group() -> None:
    """From the variables that torchrun sets: with NCCL on GPUs, and gloo on CPUs."""
    with waiting(_OTHERS):
        PartialState(cpu=not torch.cuda.is_available(), timeout=COMPUTING_TIMEOUT)
        _hosts()


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def local_world_size() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"]) if distributed.is_initialized() else 1


def is_rank0() -> bool:
    return rank() == 0


def local_indices(weights: Sequence[int], in_order: bool) -> list[int]:
    """The indices of this rank's items, which weigh about as much as any other's. It may have none."""
    return share_out(weights, world_size(), in_order)[rank()] if world_size() > 1 else list(range(len(weights)))


def map_over_ranks(compute: Callable[[list[int]], Sequence[Result]], weights: Sequence[int]) -> list[Result]:
    """Each rank computes the results for its indices, and gets all of them, in order."""
    own = local_indices(weights, in_order=False)
    results = dict(chain.from_iterable(all_gather_object(list(zip(own, compute(own), strict=True)))))
    return [results[index] for index in range(len(weights))]


def all_gather_object(item: Item) -> list[Item]:
    """Every rank's, in their order."""
    items = [item] * world_size()
    if world_size() > 1:
        with waiting(_OTHERS):
            distributed.all_gather_object(items, item, _hosts())
    return items


def broadcast_from_rank0(item: Item) -> Item:
    return all_gather_object(item)[0]


def all_reduce_min(amount: int) -> int:
    return min(all_gather_object(amount))


def all_reduce_any(wants: bool) -> bool:
    if world_size() == 1:
        return wants
    votes = torch.tensor(int(wants))
    with waiting(_OTHERS):
        distributed.all_reduce(votes, group=_hosts())
    return bool(votes)


def barrier() -> None:
    """Before the devices talk. A host waits for hours and hears a signal, where NCCL does neither."""
    all_reduce_any(False)


def all_gather_cat(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    """All ranks' parts, end to end."""
    if world_size() > 1:
        parts = [*chain.from_iterable(all_gather_object([part.cpu() for part in parts]))]
    return torch.cat(list(parts)).to(device)


def all_reduce_sum(tensors: Sequence[Tensor]) -> None:
    """Each becomes its sum over the ranks. Small ones travel together."""
    barrier()
    for start in range(0, len(tensors) if world_size() > 1 else 0, TENSORS_AT_ONCE):
        some = list(tensors[start : start + TENSORS_AT_ONCE])
        joined = torch.cat([tensor.flatten() for tensor in some])
        distributed.all_reduce(joined)
        for tensor, total in zip(some, joined.split([tensor.numel() for tensor in some]), strict=True):
            tensor.copy_(total.view_as(tensor))


@cache
def _hosts() -> Any:
    """For all but gradients and weights, so that no GPU has to wait."""
    return distributed.new_group(backend="gloo", timeout=WAITING_TIMEOUT)
