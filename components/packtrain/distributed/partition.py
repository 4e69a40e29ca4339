"""Bin packing of weighted items, by index: examples into micro-batches, and a batch among the ranks."""

from bisect import bisect_left
from collections.abc import Sequence


def first_fit(weights: Sequence[int], capacity: int, in_order: bool) -> list[list[int]]:
    """Pack by first-fit decreasing or, to keep the items `in_order`, by next-fit."""
    bins: list[list[int]] = []
    free: list[int] = []
    for index in range(len(weights)) if in_order else sorted(range(len(weights)), key=lambda index: -weights[index]):
        first = max(0, len(bins) - 1) if in_order else 0
        chosen = next((at for at in range(first, len(bins)) if free[at] >= weights[index]), len(bins))
        if chosen == len(bins):
            bins.append([])
            free.append(capacity)
        bins[chosen].append(index)
        free[chosen] -= weights[index]
    return bins


def balanced_bins(weights: Sequence[int], max_bins: int, capacity: int, in_order: bool) -> list[list[int]]:
    """Pack under the lowest capacity that needs at most `max_bins`, as `capacity` itself must."""
    least = bisect_left(range(capacity), True, key=lambda lower: len(first_fit(weights, lower, in_order)) <= max_bins)
    return first_fit(weights, least, in_order)


def partition(weights: Sequence[int], parts: int, in_order: bool) -> list[list[int]]:
    bins = balanced_bins(weights, parts, sum(weights), in_order)
    return bins + [[] for _ in range(parts - len(bins))]
