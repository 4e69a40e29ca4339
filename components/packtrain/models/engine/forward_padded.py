"""The plainest pass: the model's own forward, on whole sequences that are padded on the right.

No token then has a stranger or padding before it, so this is right for any causal model, a recurrent one too.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from packtrain.distributed.hardware import to_device
from packtrain.types import Example

MAX_PADDED = 1.5  # a batch's size with its padding, over its size without


class Line(NamedTuple):
    """One prompt and one answer."""

    source: list[int]  # what an encoder reads, if the model has one
    ids: list[int]

    @property
    def tokens(self) -> int:
        return len(self.source) + len(self.ids)


class Unpacked:
    """Models share no way to run their body and their head apart, so a hook on the head takes and gives states."""

    def __init__(self, model: Any) -> None:
        self._model, self._lane = model, threading.local()
        self._start = model.config.decoder_start_token_id if model.config.is_encoder_decoder else None
        model.get_output_embeddings().register_forward_pre_hook(self._at_the_head)

    def states(self, examples: Sequence[Example], places: Tensor) -> Tensor:
        """What the head would be given at some places of the examples' packed row: [places, width]."""
        lines = [self.line(example.prompt, answer) for example in examples for answer in example.answers]
        starts, found = [0] * len(lines), list[Tensor]()
        for indices in _batches(lines):
            batch, done = [lines[index] for index in indices], sum(map(len, found))
            states, _ = self._forward(batch, self.padded([line.ids for line in batch]))
            for row, index in enumerate(indices):
                starts[index] = done + row * states.shape[1]
            found.append(states.flatten(end_dim=1))
        spots = to_device(list(self._spots(examples, iter(starts))), places.device)
        return torch.cat(found).index_select(0, spots[places])

    def last_states(self, lines: Sequence[Line], ids: Tensor) -> Tensor:
        return self._forward(lines, ids)[0][:, -1]

    def head(self, states: Tensor) -> Tensor:
        """The logits, with whatever the model does after its last product. It is led there by one token."""
        line = self.line([0])
        return self._forward([line], self.padded([line.ids]), at_the_head=states[None])[1][0]

    def line(self, prompt: list[int], answer: Sequence[int] = ()) -> Line:
        return Line([], [*prompt, *answer]) if self._start is None else Line(prompt, [self._start, *answer])

    def inputs(self, lines: Sequence[Line], ids: Tensor) -> dict[str, Tensor]:
        """For the model, with `ids` in the place of the lines' own."""
        if self._start is None:  # with no mask, some would hide their padding token, which may be their end token
            return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        sources, seen = [line.source for line in lines], [[1] * len(line.source) for line in lines]
        return {"input_ids": self.padded(sources), "attention_mask": self.padded(seen), "decoder_input_ids": ids}

    def padded(self, rows: Sequence[list[int]]) -> Tensor:
        longest = max(map(len, rows))
        return to_device([row + [0] * (longest - len(row)) for row in rows], self._model.device)

    def _forward(self, lines: Sequence[Line], ids: Tensor, at_the_head: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The states that reach the head, and the logits of those that it is given instead: by default, one."""
        reached: list[Tensor] = []

        def swap(states: Tensor) -> Tensor:
            reached.append(states)
            return states[:, :1] if at_the_head is None else at_the_head

        self._lane.swap = swap
        try:
            logits = self._model(**self.inputs(lines, ids), use_cache=False).logits
        finally:
            self._lane.swap = None
        if [states.shape[:2] for states in reached] != [ids.shape]:
            raise NotImplementedError("its logits do not come from one last layer")
        return reached[0], logits

    def _at_the_head(self, _head: Any, inputs: tuple[Tensor]) -> Tensor | None:
        swap = getattr(self._lane, "swap", None)
        return swap(*inputs) if swap else None

    def _spots(self, examples: Sequence[Example], starts: Iterator[int]) -> Iterator[int]:
        """Where each token of the packed row is among the states. A decoder's first token stands for the prompt."""
        for example in examples:
            lead = len(self.line(example.prompt).ids)
            for number, answer in enumerate(example.answers):
                start = next(starts)
                if number == 0:
                    yield from (start + min(column, lead - 1) for column in range(len(example.prompt)))
                yield from range(start + lead, start + lead + len(answer))


def _batches(lines: Sequence[Line]) -> list[list[int]]:
    """Their indices, in groups of like length."""
    batches: list[list[int]] = []
    longest = total = 0
    for index in sorted(range(len(lines)), key=lambda index: -lines[index].tokens):
        tokens = lines[index].tokens
        if not batches or (len(batches[-1]) + 1) * longest > MAX_PADDED * (total + tokens):
            batches.append([])
            longest, total = tokens, 0
        batches[-1].append(index)
        total += tokens
    return batches
