"""Dividing items of known weights into even groups: examples into rows, and a batch among the ranks."""

from bisect import bisect_left
from collections.abc import Sequence


def fill(weights: Sequence[int], limit: int, in_order: bool) -> list[list[int]]:
    """Indices. The heaviest first, each joins the first group that has room; or in order, the last one if that has."""
    groups: list[list[int]] = []
    rooms: list[int] = []
    for index in range(len(weights)) if in_order else sorted(range(len(weights)), key=lambda index: -weights[index]):
        first = max(0, len(groups) - 1) if in_order else 0
        chosen = next((at for at in range(first, len(groups)) if rooms[at] >= weights[index]), len(groups))
        if chosen == len(groups):
            groups.append([])
            rooms.append(limit)
        groups[chosen].append(index)
        rooms[chosen] -= weights[index]
    return groups


def fill_evenly(weights: Sequence[int], most_groups: int, limit: int, in_order: bool) -> list[list[int]]:
    """Under the lowest limit that makes no more groups than that, as `limit` itself must."""
    least = bisect_left(range(limit), True, key=lambda lower: len(fill(weights, lower, in_order)) <= most_groups)
    return fill(weights, least, in_order)


def share_out(weights: Sequence[int], shares: int, in_order: bool) -> list[list[int]]:
    groups = fill_evenly(weights, shares, sum(weights), in_order)
    return groups + [[] for _ in range(shares - len(groups))]
