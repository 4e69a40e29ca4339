"""Decides which sequences run: it admits waiting ones as the KV cache has room, and preempts some when it is full."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

MIN_HEADROOM = 16  # tokens that each sequence can grow by before the KV cache must be compacted


class Request(NamedTuple):
    id: int
    prompt: list[int]
    max_tokens: int
    draw_uniforms: Callable[[], list[float]]  # a random number for each token that its answer may have


class CacheSize(NamedTuple):
    slots: int
    tokens: int
    max_prompt: int
    max_length: int  # of a prompt with its answer

    @classmethod
    def of(cls, prompts: Sequence[int], limits: Sequence[int], slots: int, budget: int, pooled: bool) -> "CacheSize":
        """Size a cache for prompts and answers of these lengths. The longest always fits, whatever the budget."""
        longest = max(prompts) + max(limits)
        if not pooled:
            slots = max(1, min(slots, budget // longest))
            return cls(slots, slots * longest, max(prompts), longest)
        tokens = max(longest, min(budget, slots * (sum(prompts) + sum(limits)) // len(prompts)))
        fed = round(tokens / (fmean(prompts) + min(MIN_HEADROOM, fmean(limits))))  # more would idle, and be computed
        return cls(min(slots, fed), tokens, max(prompts), longest)


@dataclass
class Progress:
    """How far a request has come."""

    request: Request
    generated: int = 0
    ids: list[int] = field(default_factory=list)  # these two are fetched from the device when it leaves its slot
    logprobs: list[float] = field(default_factory=list)

    def tokens_after(self, steps: int) -> int:
        """Count the most that it can hold in the KV cache after so many decode steps. Its last token is never fed."""
        return len(self.request.prompt) + min(self.generated + steps, self.request.max_tokens - 1)


class Scheduler:
    def __init__(self, requests: Iterable[Request], num_samples: int, size: CacheSize, refill_share: float) -> None:
        """A refill waits until `refill_share` of the cache is free, since it is a pass through all the weights."""
        self._size, self._refill_share = size, refill_share
        by_prompt = groupby(requests, key=lambda request: request.id // num_samples)
        self.waiting = [list(map(Progress, samples)) for _, samples in by_prompt]  # each group shares one prefill
        self.running: dict[int, Progress] = {}  # by slot
        self.headroom = 0  # the decode steps that every running sequence has room for

    def advance(self, steps: int) -> None:
        self.headroom -= steps
        for sequence in self.running.values():
            sequence.generated += steps

    def slots_to_preempt(self) -> list[int]:
        """Choose the youngest sequences, until the others have room to grow."""
        youngest_last = sorted(self.running, key=lambda slot: -self.running[slot].generated)
        free, slots = self._free_tokens(), []
        while free < 0:
            slots.append(youngest_last.pop())
            free += self.running[slots[-1]].tokens_after(MIN_HEADROOM)
        return slots

    def requeue(self, preempted: Iterable[Progress]) -> None:
        self.waiting[:0] = ([sequence] for sequence in preempted)

    def should_refill(self) -> bool:
        size, share = self._size, self._refill_share
        has_slots = size.slots - len(self.running) >= share * size.slots
        return bool(self.waiting) and has_slots and self._free_tokens() >= share * size.tokens

    def admit(self) -> dict[int, Progress]:
        """Give free slots to the first waiting groups that fit. A group is split only if no batch could hold it."""
        slots = [slot for slot in reversed(range(self._size.slots)) if slot not in self.running]
        free = self._free_tokens()
        admitted: dict[int, Progress] = {}
        for group in self.waiting[: self._size.slots]:
            tokens = group[0].tokens_after(MIN_HEADROOM)
            count = min(len(group), len(slots), free // tokens)
            if count == len(group) or len(slots) == self._size.slots:
                admitted |= {slots.pop(): group.pop(0) for _ in range(count)}
                free -= count * tokens
        self.waiting[: self._size.slots] = filter(None, self.waiting[: self._size.slots])
        self.running |= admitted
        return admitted

    def share_out(self) -> list[int]:
        """Give the running sequences all the headroom that there is, and return the tokens that each slot may hold."""
        self.headroom = bisect_right(range(1, self._size.max_length), self._size.tokens, key=self._tokens_after)
        sizes = {slot: sequence.tokens_after(self.headroom) for slot, sequence in self.running.items()}
        return [sizes.get(slot, 0) for slot in range(self._size.slots)]

    def _tokens_after(self, steps: int) -> int:
        return sum(sequence.tokens_after(steps) for sequence in self.running.values())

    def _free_tokens(self) -> int:
        return self._size.tokens - self._tokens_after(MIN_HEADROOM)
