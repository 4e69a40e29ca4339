"""What `prepare` stores: tokens end to end with their boundaries, and prompts as text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from packtrain.examples import Example, Prompt, Turn

TEXT_PAIRS = "pairs.jsonl"
TextPair = tuple[Prompt, str, str]  # a prompt, the better answer, the worse one

_ARRAYS = ("tokens", "segment_starts", "first_segments", "pairs", "first_pairs")


def write_shard(folder: Path, examples: Iterable[Example]) -> None:
    """A segment is a prompt or an answer. Each example has a run of segments and a run of pairs."""
    segments, pairs = [np.empty(0, np.int32)], []
    first_segments, first_pairs = [0], [0]
    for example in examples:
        segments += [np.array(ids, np.int32) for ids in (example.prompt, *example.answers)]
        pairs += list(example.pairs)
        first_segments.append(len(segments) - 1)
        first_pairs.append(len(pairs))
    arrays = (
        np.concatenate(segments),
        np.cumsum([len(segment) for segment in segments]),
        np.array(first_segments),
        np.array(pairs, np.int32).reshape(-1, 2),
        np.array(first_pairs),
    )
    folder.mkdir(exist_ok=True)
    for name, array in zip(_ARRAYS, arrays, strict=True):
        np.save(folder / f"{name}.npy", array)


class Shard:
    """A split's examples, mapped from disk and not loaded."""

    def __init__(self, folder: Path) -> None:
        self._tokens, self._segment_starts, self._first_segments, self._pairs, self._first_pairs = (
            np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS
        )

    def __len__(self) -> int:
        return len(self._first_segments) - 1

    def __getitem__(self, index: int) -> Example:
        starts = self._segment_starts[self._first_segments[index] : self._first_segments[index + 1] + 1]
        prompt, *answers = (self._tokens[start:stop].tolist() for start, stop in pairwise(starts))
        pairs = self._pairs[self._first_pairs[index] : self._first_pairs[index + 1]].tolist()
        return Example(prompt, answers, [(better, worse) for better, worse in pairs])

    @property
    def size(self) -> int:
        """The sum of its examples' sizes."""
        return len(self._pairs) or int(self._first_segments[-1]) - len(self)

    def first(self, size: int) -> list[Example]:
        """Examples from the start, up to a total `size`."""
        return next(_batched((self[index] for index in range(len(self))), size))

    def batches(self, size: int, seed: int) -> Iterator[list[Example]]:
        """Epoch after epoch, each in a new order. An epoch's last batch may be short."""
        for epoch in count():
            order = np.random.default_rng([seed, epoch]).permutation(len(self))
            yield from _batched((self[index] for index in order), size)


def _batched(examples: Iterable[Example], size: int) -> Iterator[list[Example]]:
    """An example stays whole unless it lies across the end of a batch."""
    batch: list[Example] = []
    room = size
    for example in examples:
        taken = 0
        while taken < example.size:
            batch.append(example.part(taken, taken + room))
            taken, room = taken + batch[-1].size, room - batch[-1].size
            if room == 0:
                yield batch
                batch, room = [], size
    if batch:
        yield batch


def write_prompts(folder: Path, prompts: Sequence[Prompt]) -> None:
    """As text, because their limit belongs to `ppo`, and a judge or baseline may have another tokenizer."""
    folder.mkdir(exist_ok=True)
    with (folder / "prompts.jsonl").open("w") as lines:
        lines.writelines(json.dumps(prompt) + "\n" for prompt in prompts)


def read_prompts(folder: Path) -> list[Prompt]:
    with (folder / "prompts.jsonl").open() as lines:
        return [_prompt(json.loads(line)) for line in lines]


def read_text_pairs(folder: Path, limit: int) -> list[TextPair]:
    """A held-out shard's first pairs, uncut: for their true lengths, and for a judge with its own tokenizer."""
    with (folder / TEXT_PAIRS).open() as lines:
        return [(_prompt(turns), better, worse) for turns, better, worse in map(json.loads, islice(lines, limit))]


def _prompt(turns: list[Any]) -> Prompt:
    return tuple(Turn(*turn) for turn in turns)
