"""Runs transformers' sequence classifiers on padded batches, so that each row gets the logits that it would alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, sdpa_mask

from packtrain.distributed import hardware
from packtrain.errors import is_out_of_memory
from packtrain.models.engine.token_budget import TokenBudget
from packtrain.progress import Slowdown, report_slowdowns, say

GPU_BATCH_TOKENS = 4096  # with padding: enough to hide the kernel launches, while a batch's lengths stay close
CPU_BATCH_TOKENS = 512
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 0.04}  # of the probes' largest logit

# Padding changes their scores, but the self-check could miss it: only in long texts, or by less than bfloat16's error.
_NEVER_PADDED = ("big_bird", "reformer", "convbert")
_ONE_AT_A_TIME = Slowdown(
    path="classifier",
    title="the self-check of the classifier's batches",
    cause="padding changes its scores",
    advice="Try `precision: float32`, or another model.",
    may_skip=False,
)

Row = Mapping[str, Sequence[int]]  # a tokenizer's fields for one text


class ClassifierBatches:
    def __init__(self, model: Any, probes: Sequence[Row]) -> None:
        """`probes` are of different lengths. A model that scores them otherwise in a batch gets one row at a time."""
        self._model = model
        self._config = model.config.get_text_config()
        tokens = CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS
        self.budget = TokenBudget(micro_batch=tokens, activations=0, kv_cache=0)
        # BART and T5 refuse a batch whose rows differ in their count of end tokens, as with an empty answer.
        may_pad = not (model.config.is_encoder_decoder or model.config.model_type in _NEVER_PADDED)
        self.pads = may_pad and self._passes_self_check(probes)
        if not self.pads:
            say("  Padding could change this classifier's scores, so it reads one answer at a time.")
        if may_pad and not self.pads and not hardware.on_cpu(model.get_input_embeddings().weight):
            report_slowdowns([_ONE_AT_A_TIME])  # which costs a CPU little

    @torch.no_grad()
    def logits(self, rows: Sequence[Row]) -> Tensor:
        """Give [rows, labels] on the host, which waits for the device only once."""
        lengths = [len(row["input_ids"]) for row in rows]
        order = sorted(range(len(rows)), key=lambda at: -lengths[at])  # longest first: what does not fit fails early

        def attempt() -> Tensor:
            batches = self._batches([rows[at] for at in order])
            return torch.cat([self._padded(batch) if self.pads else self._alone(*batch) for batch in batches]).cpu()

        return self.budget.retry_on_oom(attempt).float()[torch.tensor(order).argsort()]

    def _batches(self, longest_first: Sequence[Row]) -> Iterator[Sequence[Row]]:
        start = 0
        while start < len(longest_first):
            length = len(longest_first[start]["input_ids"])
            may_share = self.pads and not self._rescales_positions(length)
            size = max(1, self.budget.micro_batch // length) if may_share else 1
            yield longest_first[start : start + size]
            start += size

    def _rescales_positions(self, length: int) -> bool:
        """Past its first window, LongRoPE changes its frequencies for all the rows of a batch."""
        rope = getattr(self._config, "rope_parameters", None) or {}
        return rope.get("rope_type") == "longrope" and length > rope["original_max_position_embeddings"]

    def _alone(self, row: Row) -> Tensor:
        return self._forward({name: [values] for name, values in row.items()})

    def _padded(self, rows: Sequence[Row]) -> Tensor:
        """Pad on the right, whatever the tokenizer would do, so that every token keeps its position."""
        length = max(len(row["input_ids"]) for row in rows)
        with self._pad_token(rows) as pad, _masks_for_right_padding():
            fillers = {name: pad if name == "input_ids" else 0 for name in rows[0]}
            return self._forward(
                {
                    name: [[*row[name], *[filler] * (length - len(row[name]))] for row in rows]
                    for name, filler in fillers.items()
                }
            )

    @contextmanager
    def _pad_token(self, rows: Sequence[Row]) -> Iterator[int]:
        """A decoder reads the last token that is not its config's pad. If it has none, any that ends no row will do."""
        own = getattr(self._config, "pad_token_id", None)
        if own is not None and 0 <= own < self._config.vocab_size:
            yield own
            return
        ends = {row["input_ids"][-1] for row in rows}
        self._config.pad_token_id = lent = next(token for token in count() if token not in ends)
        try:
            yield lent
        finally:
            self._config.pad_token_id = own

    def _forward(self, fields: Mapping[str, Sequence[Sequence[int]]]) -> Tensor:
        inputs = {name: hardware.to_device(values, self._model.device) for name, values in fields.items()}
        logits: Tensor = self._model(**inputs).logits
        return logits

    @torch.no_grad()
    def _passes_self_check(self, probes: Sequence[Row]) -> bool:
        probes = [row for row in probes if not self._rescales_positions(len(row["input_ids"]))]
        expected = torch.cat([self._alone(row) for row in probes])
        try:
            found = self._padded(probes)
        except Exception as error:  # each family refuses a batch in its own way
            if is_out_of_memory(error):
                raise
            return False
        return bool((found - expected).abs().max() <= TOLERANCE[self._model.dtype] * expected.abs().max())


@contextmanager
def _masks_for_right_padding() -> Iterator[None]:
    ALL_MASK_ATTENTION_FUNCTIONS["sdpa"] = _mask
    try:
        yield
    finally:
        del ALL_MASK_ATTENTION_FUNCTIONS["sdpa"]  # which brings back transformers' own


def _mask(*, attention_mask: Any = None, allow_is_causal_skip: bool = True, **options: Any) -> Any:
    """Make SDPA's mask without reading the padding's, which is a host sync.

    No token of a causal model sees the padding after it. So that needs no mask, and gets flash attention.
    """
    options["allow_is_bidirectional_skip"] = False
    padding = None if allow_is_causal_skip else attention_mask
    return sdpa_mask(attention_mask=padding, allow_is_causal_skip=allow_is_causal_skip, **options)
