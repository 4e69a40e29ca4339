"""Examples laid end to end in rows, with no padding."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import torch

from packtrain.examples import Example
from packtrain.models.attention import Segments
from packtrain.models.hardware import send


class Row:
    """One micro-batch. Each example is its prompt and then its answers, which all continue the prompt."""

    def __init__(self, examples: Sequence[Example], device: torch.device, after: "Row | None" = None) -> None:
        ids: list[int] = []
        positions: list[int] = []
        before_targets: list[int] = []
        answer_ends: list[int] = []
        pairs: list[tuple[int, int]] = []
        for example in examples:
            first_answer, prefix = len(answer_ends), len(example.prompt)
            pairs += [(first_answer + better, first_answer + worse) for better, worse in example.pairs]
            ids += example.prompt
            positions += range(prefix)
            prompt_end = len(ids) - 1
            for answer in example.answers:
                before_targets += _learnt([prompt_end, *range(len(ids), len(ids) + len(answer) - 1)], example)
                ids += answer
                positions += range(prefix, prefix + len(answer))
                answer_ends.append(len(ids) - 1)

        tensor = partial(send, to=device)
        self.examples = examples
        self.segments = Segments(examples, device)
        self.ids, self.positions = tensor(ids), tensor(positions)  # [tokens]
        self.targets = tensor(
            [token for item in examples for answer in item.answers for token in _learnt(answer, item)]
        )
        self.before_targets = tensor(before_targets)  # where each answer token is predicted
        self.answer_ends = tensor(answer_ends)  # [answers]
        self.pairs = tensor(pairs).reshape(-1, 2)  # indices into `answer_ends`
        # Where its examples and its answer tokens lie among those of all the rows that were packed together.
        self.first_example: int = after.first_example + len(after.examples) if after else 0
        start = after.span.stop if after else 0
        self.span: slice[int, int, None] = slice(start, start + len(before_targets))


def _learnt(for_each_token: list[int], example: Example) -> list[int]:
    for start, stop in reversed(example.unlearnt):
        for_each_token = for_each_token[:start] + for_each_token[stop:]
    return for_each_token


def pack(
    examples: Iterable[Example], budget: int, device: torch.device, lanes: int = 1, in_order: bool = True
) -> list[Row]:
    """Rows of up to `budget` tokens, as even as can be, and as many for each lane. A longer example has its own."""
    items = list(examples) if in_order else sorted(examples, key=lambda example: -example.tokens)
    wanted = lanes * math.ceil(len(_fill(items, budget, in_order)) / lanes)
    least = bisect_left(range(budget), True, key=lambda limit: len(_fill(items, limit, in_order)) <= wanted)
    rows: list[Row] = []
    for group in _fill(items, least, in_order):
        rows.append(Row(group, device, after=rows[-1] if rows else None))
    return rows


def _fill(examples: Sequence[Example], limit: int, in_order: bool) -> list[list[Example]]:
    """Each example joins the first group that has room, or in order, the last one if that has."""
    groups: list[list[Example]] = []
    rooms: list[int] = []
    for example in examples:
        tokens, first = example.tokens, max(0, len(groups) - 1) if in_order else 0
        chosen = next((at for at in range(first, len(groups)) if rooms[at] >= tokens), len(groups))
        if chosen == len(groups):
            groups.append([])
            rooms.append(limit)
        groups[chosen].append(example)
        rooms[chosen] -= tokens
    return groups


def divide(examples: Iterable[Example], budget: int) -> Iterator[Example]:
    """Halve any question with so many answers that it might not fit in memory.

    Twice the budget is allowed, since halving computes the prompt, and perhaps some answers, again.
    """
    for example in examples:
        longest = len(example.prompt) + max(map(len, example.answers))
        if example.size == 1 or example.tokens <= 2 * max(budget, longest):
            yield example
        else:
            middle = example.size // 2
            yield from divide([example.part(0, middle), example.part(middle, example.size)], budget)
