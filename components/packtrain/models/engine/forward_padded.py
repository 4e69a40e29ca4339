"""The padded forward: the model's own, on right-padded sequences. It suits any causal model, a recurrent one too."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from packtrain.distributed.hardware import to_device
from packtrain.types import Example

MAX_PADDING_RATIO = 1.5  # a batch's size with its padding, over its size without


class Tokens(NamedTuple):
    """Holds one prompt and one answer."""

    encoder_ids: list[int]  # empty for a decoder-only model
    ids: list[int]


class PaddedForward:
    """Models share no way to run their body and LM head apart, so a hook on the head swaps its hidden states."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._thread = threading.local()
        self._decoder_start = model.config.decoder_start_token_id if model.config.is_encoder_decoder else None
        model.get_output_embeddings().register_forward_pre_hook(self._before_lm_head)

    def hidden_states(self, examples: Sequence[Example], indices: Tensor) -> Tensor:
        """Return the LM head's inputs at some indices of the examples' packed micro-batch: [indices, hidden_size]."""
        sequences = [self.sequence(example.prompt, answer) for example in examples for answer in example.answers]
        starts = [0] * len(sequences)
        outputs: list[Tensor] = []
        for bucket in _length_buckets([len(each.encoder_ids) + len(each.ids) for each in sequences]):
            batch = [sequences[index] for index in bucket]
            hidden_states, _ = self.forward(batch, self.pad([each.ids for each in batch]))
            for row, index in enumerate(bucket):
                starts[index] = sum(map(len, outputs)) + row * hidden_states.shape[1]
            outputs.append(hidden_states.flatten(end_dim=1))
        padded_indices = to_device(list(self._padded_indices(examples, iter(starts))), indices.device)
        return torch.cat(outputs).index_select(0, padded_indices[indices])

    def lm_head(self, hidden_states: Tensor) -> Tensor:
        """Compute logits with whatever the model does after its last matmul, by a forward pass on one dummy token."""
        dummy = self.sequence([0])
        return self.forward([dummy], self.pad([dummy.ids]), head_input=hidden_states[None])[1][0]

    def sequence(self, prompt: list[int], answer: Sequence[int] = ()) -> Tokens:
        start = self._decoder_start
        return Tokens([], [*prompt, *answer]) if start is None else Tokens(prompt, [start, *answer])

    def model_inputs(self, batch: Sequence[Tokens], ids: Tensor) -> dict[str, Tensor]:
        """Build the model's arguments, with `ids` in the place of the sequences' own."""
        if self._decoder_start is None:  # with no mask, some would hide their pad token, which may be their EOS
            return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        encoder_ids = self.pad([each.encoder_ids for each in batch])
        mask = self.pad([[1] * len(each.encoder_ids) for each in batch])
        return {"input_ids": encoder_ids, "attention_mask": mask, "decoder_input_ids": ids}

    def pad(self, rows: Sequence[list[int]]) -> Tensor:
        longest = max(map(len, rows))
        return to_device([row + [0] * (longest - len(row)) for row in rows], self._model.device)

    def forward(self, batch: Sequence[Tokens], ids: Tensor, head_input: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the hidden states that reach the LM head, and the logits of `head_input` or of the first position."""
        captured: list[Tensor] = []

        def swap(hidden_states: Tensor) -> Tensor:
            captured.append(hidden_states)
            return hidden_states[:, :1] if head_input is None else head_input

        self._thread.swap = swap
        try:
            logits = self._model(**self.model_inputs(batch, ids), use_cache=False).logits
        finally:
            self._thread.swap = None
        if [hidden_states.shape[:2] for hidden_states in captured] != [ids.shape]:
            raise NotImplementedError("its logits do not come from one LM head")
        return captured[0], logits

    def _before_lm_head(self, _head: Any, inputs: tuple[Tensor]) -> Tensor | None:
        swap = getattr(self._thread, "swap", None)
        return swap(*inputs) if swap else None

    def _padded_indices(self, examples: Sequence[Example], starts: Iterator[int]) -> Iterator[int]:
        """Yield each packed token's index among the padded ones. A T5 decoder's start token stands for the prompt."""
        for example in examples:
            prefix = len(self.sequence(example.prompt).ids)
            for number, answer in enumerate(example.answers):
                start = next(starts)
                if number == 0:
                    yield from (start + min(column, prefix - 1) for column in range(len(example.prompt)))
                yield from range(start + prefix, start + prefix + len(answer))


def _length_buckets(lengths: Sequence[int]) -> list[list[int]]:
    buckets: list[list[int]] = []
    total = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        total += lengths[index]
        if not buckets or (len(buckets[-1]) + 1) * lengths[buckets[-1][0]] > MAX_PADDING_RATIO * total:
            buckets.append([])
            total = lengths[index]
        buckets[-1].append(index)
    return buckets
