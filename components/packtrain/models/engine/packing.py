"""Examples laid end to end in rows, with no padding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch

from packtrain.distributed import collectives
from packtrain.distributed.hardware import to_device
from packtrain.distributed.partition import fill, fill_evenly
from packtrain.models.ops.attention import Segments
from packtrain.types import Example


class Place(NamedTuple):
    """How many examples and answer tokens of a batch come before a row, on this rank and the others."""

    example: int
    target: int

    def after(self, examples: Sequence[Example]) -> "Place":
        return Place(self.example + len(examples), self.target + sum(example.targets for example in examples))


START = Place(0, 0)


class PackedBatch:
    """One micro-batch. Each example is its prompt and then its answers, which all continue the prompt."""

    def __init__(self, examples: Sequence[Example], device: torch.device, place: Place = START) -> None:
        ids: list[int] = []
        positions: list[int] = []
        logits_indices: list[int] = []
        answer_ends: list[int] = []
        pairs: list[tuple[int, int]] = []
        for example in examples:
            first_answer, prefix = len(answer_ends), len(example.prompt)
            pairs += [(first_answer + better, first_answer + worse) for better, worse in example.pairs]
            ids += example.prompt
            positions += range(prefix)
            prompt_end = len(ids) - 1
            for answer in example.answers:
                logits_indices += _learnt([prompt_end, *range(len(ids), len(ids) + len(answer) - 1)], example)
                ids += answer
                positions += range(prefix, prefix + len(answer))
                answer_ends.append(len(ids) - 1)

        tensor = partial(to_device, device=device)
        self.examples = examples
        self.segments = Segments(examples, device)
        self.input_ids, self.positions = tensor(ids), tensor(positions)  # [tokens]
        self.targets = tensor(
            [token for item in examples for answer in item.answers for token in _learnt(answer, item)]
        )
        self.logits_indices = tensor(logits_indices)  # where each answer token is predicted
        self.answer_ends = tensor(answer_ends)  # [answers]
        self.pairs = tensor(pairs).reshape(-1, 2)  # indices into `answer_ends`
        self.first_example, self.target_slice = place.example, slice(place.target, place.target + len(logits_indices))


def _learnt(for_each_token: list[int], example: Example) -> list[int]:
    for start, stop in reversed(example.masked_spans):
        for_each_token = for_each_token[:start] + for_each_token[stop:]
    return for_each_token


def pack(
    examples: Iterable[Example],
    budget: int,
    device: torch.device,
    lanes: int = 1,
    in_order: bool = True,
    place: Place = START,
) -> list[PackedBatch]:
    """Rows of up to `budget` tokens, as even as can be, and as many for each lane. A longer example has its own."""
    items, rows = list(examples), list[PackedBatch]()
    tokens = [example.tokens for example in items]
    wanted = lanes * math.ceil(len(fill(tokens, budget, in_order)) / lanes)
    for group in fill_evenly(tokens, wanted, budget, in_order):
        rows.append(PackedBatch([items[index] for index in group], device, place))
        place = place.after(rows[-1].examples)
    return rows


def own_examples(batch: Sequence[Example], in_order: bool) -> tuple[list[Example], Place]:
    """This rank's share of the tokens, and if they are `in_order`, where it begins."""
    indices = collectives.local_indices([example.tokens for example in batch], in_order)
    return [batch[index] for index in indices], START.after(batch[: indices[0]]) if in_order and indices else START


def dummy_batch(device: torch.device) -> PackedBatch:
    return PackedBatch([Example([0], [[0]])], device)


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
