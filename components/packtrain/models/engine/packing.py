"""Sequence packing: examples laid end to end in micro-batches, with no padding."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from packtrain.distributed import collectives
from packtrain.distributed.hardware import to_device
from packtrain.distributed.partition import balanced_bins, first_fit
from packtrain.models.ops.attention import Segments
from packtrain.types import Example


class Offset(NamedTuple):
    """Counts the examples and targets of the global batch that come before a micro-batch."""

    example: int
    target: int

    def after(self, examples: Sequence[Example]) -> "Offset":
        return Offset(self.example + len(examples), self.target + sum(example.targets for example in examples))


START = Offset(0, 0)


class PackedBatch:
    """Holds one micro-batch. Each example is its prompt and then its answers, which all continue the prompt."""

    def __init__(self, examples: Sequence[Example], device: torch.device, offset: Offset = START) -> None:
        ids: list[int] = []
        positions: list[int] = []
        targets: list[int] = []
        logits_indices: list[int] = []
        answer_ends: list[int] = []
        pairs: list[tuple[int, int]] = []
        for example in examples:
            pairs += [(len(answer_ends) + better, len(answer_ends) + worse) for better, worse in example.pairs]
            ids += example.prompt
            positions += range(len(example.prompt))
            prompt_end = len(ids) - 1
            for answer in example.answers:
                targets += _unmasked(answer, example)
                logits_indices += _unmasked([prompt_end, *range(len(ids), len(ids) + len(answer) - 1)], example)
                ids += answer
                positions += range(len(example.prompt), len(example.prompt) + len(answer))
                answer_ends.append(len(ids) - 1)

        self.examples = examples
        self.segments = Segments(examples, device)
        self.input_ids = to_device(ids, device)  # [tokens]
        self.positions = to_device(positions, device)  # [tokens]
        self.targets = to_device(targets, device)  # the answer tokens that the loss counts
        self.logits_indices = to_device(logits_indices, device)  # where each target is predicted
        self.answer_ends = to_device(answer_ends, device)  # [answers]
        self.pairs = to_device(pairs, device).reshape(-1, 2)  # indices into `answer_ends`
        self.first_example = offset.example  # of the global batch's
        self.target_slice = slice(offset.target, offset.target + len(logits_indices))  # of the global batch's


def _unmasked(per_token: list[int], example: Example) -> list[int]:
    for start, stop in reversed(example.masked_spans):
        per_token = per_token[:start] + per_token[stop:]
    return per_token


def pack(
    examples: Sequence[Example],
    max_tokens: int,
    device: torch.device,
    multiple_of: int = 1,
    in_order: bool = True,
    offset: Offset = START,
    room_for: Callable[[Example], int] = lambda example: example.tokens,
) -> list[PackedBatch]:
    """Pack into balanced micro-batches, up to a multiple of `multiple_of` in number. A longer example has its own."""
    lengths = list(map(room_for, examples))
    count = multiple_of * math.ceil(len(first_fit(lengths, max_tokens, in_order)) / multiple_of)
    batches = []
    for indices in balanced_bins(lengths, count, max_tokens, in_order):
        batches.append(PackedBatch([examples[index] for index in indices], device, offset))
        offset = offset.after(batches[-1].examples)
    return batches


def local_examples(batch: Sequence[Example], in_order: bool) -> tuple[list[Example], Offset]:
    """Return this rank's share of the global batch and, if it is `in_order`, its offset."""
    indices = collectives.local_indices([example.tokens for example in batch], in_order)
    return [batch[index] for index in indices], START.after(batch[: indices[0]]) if in_order and indices else START


def dummy_batch(device: torch.device) -> PackedBatch:
    return PackedBatch([Example([0], [[0]])], device)


def split_oversized(examples: Iterable[Example], max_tokens: int) -> Iterator[Example]:
    """Halve any example with so many answers that it might not fit in memory.

    Twice `max_tokens` is allowed, since halving computes the prompt, and perhaps some answers, again.
    """
    for example in examples:
        longest = len(example.prompt) + max(map(len, example.answers))
        if example.size == 1 or example.tokens <= 2 * max(max_tokens, longest):
            yield example
        else:
            middle = example.size // 2
            yield from split_oversized([example.part(0, middle), example.part(middle, example.size)], max_tokens)
