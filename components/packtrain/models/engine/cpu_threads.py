"""On a CPU, two rows at a time, each on half of the cores.

Cores that share one row wait for each other after every small operation, and for Python in between. The
order of the results is fixed by the rows' lengths and never by timing, so sums of them repeat exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from packtrain.distributed import collectives
from packtrain.models.engine.packing import PackedBatch

LANES = 2
MAX_IMBALANCE = 1.12  # past this, a lane that stands idle costs more than lanes gain

Result = TypeVar("Result")


def count(device: torch.device) -> int:
    """Ranks share the cores out already, and a sharded model takes one pass at a time."""
    return LANES if device.type == "cpu" and torch.get_num_threads() >= LANES and collectives.world_size() == 1 else 1


def compute_rows(compute: Callable[[PackedBatch], Result], rows: Sequence[PackedBatch]) -> Iterator[tuple[int, Result]]:
    """Each row's index and result. All rows must use the same adapter."""
    with_gradients = torch.is_grad_enabled()

    def in_lane(index: int) -> tuple[int, Result]:
        with torch.set_grad_enabled(with_gradients):  # each thread has its own setting
            return index, compute(rows[index])

    alone, abreast = schedule([len(row.input_ids) for row in rows])
    if not rows or count(rows[0].input_ids.device) == 1:
        alone, abreast = alone + abreast, []
    yield from map(in_lane, alone)
    if abreast:
        yield from _lanes().map(in_lane, abreast)


def map_rows(compute: Callable[[PackedBatch], Result], rows: Sequence[PackedBatch]) -> list[Result]:
    """The results in the rows' order."""
    results = dict(compute_rows(compute, rows))
    return [results[index] for index in range(len(rows))]


def schedule(lengths: Sequence[int]) -> tuple[list[int], list[int]]:
    """The rows that get all the cores, and those that share out evenly between the lanes, longest first."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for first in range(len(order)):
        loads = [0] * LANES
        for index in order[first:]:
            loads[loads.index(min(loads))] += lengths[index]
        if max(loads) <= MAX_IMBALANCE * sum(loads) / LANES:
            return order[:first], order[first:]
    return order, []


@cache
def _lanes() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(LANES, initializer=torch.set_num_threads, initargs=(torch.get_num_threads() // LANES,))
