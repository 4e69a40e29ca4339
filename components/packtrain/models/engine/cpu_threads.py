"""Runs micro-batches longest first, and on a CPU two at a time, each on a thread with half of the cores.

Cores that share one micro-batch wait for each other after every small operation, and for Python in between. The order
of the results is fixed by the lengths and never by timing, so sums of them repeat exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from packtrain.distributed import collectives
from packtrain.models.engine.packing import PackedBatch

THREADS = 2
MAX_IMBALANCE = 1.12  # past this, an idle thread costs more than threads gain

T = TypeVar("T")


def concurrency(device: torch.device) -> int:
    """Count the micro-batches that run at once. Ranks divide the cores already, and FSDP takes one pass at a time."""
    has_cores = device.type == "cpu" and torch.get_num_threads() >= THREADS
    return THREADS if has_cores and collectives.world_size() == 1 else 1


def run_micro_batches(compute: Callable[[PackedBatch], T], batches: Sequence[PackedBatch]) -> Iterator[tuple[int, T]]:
    """Yield each micro-batch's index and result. All must use the same adapter."""
    grad_enabled = torch.is_grad_enabled()

    def run(index: int) -> tuple[int, T]:
        with torch.set_grad_enabled(grad_enabled):  # each thread has its own setting
            return index, compute(batches[index])

    serial, parallel = schedule([len(batch.input_ids) for batch in batches])
    yield from map(run, serial)
    if parallel:
        yield from (_pool().map if concurrency(batches[0].input_ids.device) > 1 else map)(run, parallel)


def map_micro_batches(compute: Callable[[PackedBatch], T], batches: Sequence[PackedBatch]) -> list[T]:
    results = dict(run_micro_batches(compute, batches))
    return [results[index] for index in range(len(batches))]


def schedule(lengths: Sequence[int]) -> tuple[list[int], list[int]]:
    """Split the indices, longest first, into those that get all the cores and those that balance over the threads."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for first in range(len(order)):
        loads = [0] * THREADS
        for index in order[first:]:
            loads[loads.index(min(loads))] += lengths[index]
        if max(loads) <= MAX_IMBALANCE * sum(loads) / THREADS:
            return order[:first], order[first:]
    return order, []


@cache
def _pool() -> ThreadPoolExecutor:
    cores_each = torch.get_num_threads() // THREADS
    return ThreadPoolExecutor(THREADS, initializer=torch.set_num_threads, initargs=(cores_each,))
