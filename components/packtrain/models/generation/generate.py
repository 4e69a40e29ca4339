"""Sampling answers, with waiting prompts taking the places of finished ones."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch

from packtrain.config.sections import SamplingConfig
from packtrain.distributed import collectives
from packtrain.errors import Failure
from packtrain.models.engine.engine import FastPath
from packtrain.models.generation.continuous_batching import Slots
from packtrain.models.generation.sampling import Completion
from packtrain.models.generation.static_batching import answer_together
from packtrain.models.heads import Policy

CPU_BATCH_SIZE = 64
GPU_BATCH_SIZE = 256
REFILL_SHARE = 0.25  # of the slots are free before prompts are let in, since that is a pass through all the weights
STEPS_BETWEEN_LOOKS = 8  # with a graph: to see which answers have ended, the host must wait for the GPU

_LIMITS = 2**31  # their random numbers' stream, which is no copy's


def generate(
    policy: Policy,
    prompts: Sequence[list[int]],
    settings: SamplingConfig,
    end_ids: Sequence[int],
    seed: Sequence[int],
    on_answer: Callable[[], None] = lambda: None,
    num_samples: int = 1,
    batch_size: int | None = None,
) -> list[Completion]:
    """`num_samples` answers for each prompt, in order, from the plain softmax at the temperature.

    An answer's random numbers come from `seed` and its place, so batching and ranks do not change it.
    """
    largest = batch_size or (CPU_BATCH_SIZE if policy.backbone.device.type == "cpu" else GPU_BATCH_SIZE)
    sampler = _Sampler(
        policy, [prompt for prompt in prompts for _ in range(num_samples)], settings, end_ids, seed, num_samples
    )

    def answer(own: list[int]) -> list[list[Completion]]:
        indices = [number * num_samples + copy for number in own for copy in range(num_samples)]
        samples = policy.backbone.infer(partial(_answer_all, sampler, indices, largest, on_answer))
        return [samples[first : first + num_samples] for first in range(0, len(samples), num_samples)]

    return list(
        chain.from_iterable(
            collectives.map_over_ranks(answer, [len(prompt) + settings.max_new_tokens for prompt in prompts])
        )
    )


def _answer_all(
    sampler: "_Sampler", indices: list[int], largest: int, on_answer: Callable[[], None]
) -> list[Completion]:
    backbone, answers = sampler.policy.backbone, dict[int, Completion]()
    memory, length = backbone.token_budget, max(map(len, sampler.prompts), default=0) + sampler.settings.max_new_tokens

    @torch.no_grad()
    def answer_the_rest() -> None:
        waiting = deque(index for index in indices if index not in answers)
        method = sampler.in_slots if backbone.engine.packs else sampler.in_lockstep
        for index, answer in method(waiting, slot_count()):
            if not math.isfinite(sum(answer.logprobs)):
                raise Failure("The model's output is not finite: lower the learning rate that it was trained with.")
            answers[index] = answer
            on_answer()

    def slot_count() -> int:
        return max(1, min(len(indices), largest, memory.kv_cache // length))

    memory.fitting(answer_the_rest, lambda: memory.halve_cache(slot_count(), length))
    return [answers[index] for index in indices]


@dataclass(frozen=True)
class _Sampler:
    policy: Policy
    prompts: Sequence[list[int]]
    settings: SamplingConfig
    end_ids: Sequence[int]
    seed: Sequence[int]
    num_samples: int  # of each of `prompts`, one after another

    def in_lockstep(self, waiting: deque[int], most_slots: int) -> Iterator[tuple[int, Completion]]:
        """Prompts of like length go together, since a batch takes a step for each token by which they differ."""
        engine, order = self.policy.backbone.engine, sorted(waiting, key=lambda index: len(self.prompts[index]))
        engine.stock.choose(self.policy.adapter)
        for start in range(0, len(order), most_slots):
            batch = order[start : start + most_slots]
            prompts, draws = [self.prompts[index] for index in batch], list(map(self._draws, batch))
            answers = answer_together(engine, prompts, draws, self.settings.temperature, self.end_ids)
            yield from zip(batch, answers, strict=True)

    def in_slots(self, waiting: deque[int], most_slots: int) -> Iterator[tuple[int, Completion]]:
        """Each prompt's index and answer, as they end."""
        if not waiting:
            return
        engine, count = self.policy.backbone.engine, min(len(waiting), most_slots)
        slots = Slots(self.policy, count, max(map(len, self.prompts)), self.settings, self.end_ids)
        owners, step_all = dict[int, int](), engine.repeating(partial(slots.step, count))
        while waiting or owners:
            if waiting and count - len(owners) >= max(REFILL_SHARE * count, min(self.num_samples, count)):
                self._admit(slots, owners, waiting, count)
            elif FastPath.GRAPHS in engine.paths:  # its shape is fixed, so free slots idle
                for _ in range(STEPS_BETWEEN_LOOKS):
                    step_all()
            else:
                _close_gaps(slots, owners)
                slots.step(len(owners))
            yield from self._retire(slots, owners)

    def _admit(self, slots: Slots, owners: dict[int, int], waiting: deque[int], count: int) -> None:
        free = [slot for slot in range(count) if slot not in owners]
        room = len(free) // self.num_samples * self.num_samples or len(
            free
        )  # a prompt's num_samples together, to compute it once
        admitted = {slot: waiting.popleft() for slot in free[: min(room, len(waiting))]}
        draws = list(map(self._draws, admitted.values()))
        slots.admit(list(admitted), [self.prompts[index] for index in admitted.values()], draws)
        owners.update(admitted)

    def _draws(self, index: int) -> list[float]:
        """One for each token that the answer may have. A prompt's num_samples have the same limit."""
        (prompt, copy), most = divmod(index, self.num_samples), self.settings.max_new_tokens
        if (least := self.settings.min_new_tokens) and least < most:
            most = int(np.random.default_rng([*self.seed, prompt, _LIMITS]).integers(least, most, endpoint=True))
        stream = np.random.default_rng([*self.seed, prompt, *[copy] * bool(copy)])
        return list(stream.random(most, np.float32).tolist())

    def _retire(self, slots: Slots, owners: dict[int, int]) -> Iterator[tuple[int, Completion]]:
        running, meter = slots.running(), self.policy.backbone.flop_counter
        if stopped := [slot for slot in owners if not running[slot]]:
            for slot, answer in zip(stopped, slots.answers(stopped), strict=True):
                index, decoded = owners.pop(slot), len(answer.ids) - 1
                meter.layers(decoded, decoded * len(self.prompts[index]) + decoded * (decoded + 1) // 2, decoded)
                meter.head(len(answer.ids))
                yield index, answer


def _close_gaps(slots: Slots, owners: dict[int, int]) -> None:
    """The last sequences move into the free slots, so that only running ones are computed."""
    gaps = [slot for slot in range(len(owners)) if slot not in owners]
    for gap, last in zip(gaps, sorted(owners, reverse=True), strict=False):
        slots.move(last, gap)
        owners[gap] = owners.pop(last)
