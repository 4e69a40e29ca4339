"""The answers that are being sampled, each in a slot of one cache. All that a step reads or writes is on the device."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from packtrain.config.sections import SamplingConfig
from packtrain.distributed.hardware import to_device
from packtrain.models.engine.cpu_threads import map_rows
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.generation.sampling import Completion, sample
from packtrain.models.heads import Policy
from packtrain.models.ops import logprobs
from packtrain.models.ops.attention import Tokens
from packtrain.types import Example


class Slots:
    def __init__(
        self, policy: Policy, count: int, longest_prompt: int, settings: SamplingConfig, end_ids: Sequence[int]
    ) -> None:
        self._policy, self._settings, self._end_ids = policy, settings, end_ids
        engine, self._device = policy.backbone.engine, policy.backbone.device
        self._forward, self._head = engine.under(policy.adapter), engine.lm_head
        self._cache = engine.cache(count, longest_prompt, settings.max_new_tokens)
        zeros = partial(torch.zeros, device=self._device)
        self._ends = zeros(engine.sizes.vocabulary, dtype=torch.bool).index_fill_(
            0, to_device(end_ids, self._device), True
        )
        columns = settings.max_new_tokens + 1  # a slot that has stopped goes on writing, just after its answer
        self._ids = zeros(count, columns, dtype=torch.long)
        self._chances, self._draws = zeros(count, columns), zeros(count, columns)
        self._prompted, self._made = zeros(count, dtype=torch.long), zeros(count, dtype=torch.long)  # tokens
        self._limits = zeros(count, dtype=torch.long)
        self._running = zeros(count, dtype=torch.bool)

    def admit(self, slots: Sequence[int], prompts: Sequence[list[int]], draws: Sequence[list[float]]) -> None:
        """Put the prompts in the cache, and draw each one's first token. An answer may have a token for each draw."""
        on_device, width = partial(to_device, device=self._device), self._draws.shape[1]
        states, chosen = self._fill(slots, prompts), on_device(slots)
        self._draws[chosen] = on_device([own + [0] * (width - len(own)) for own in draws], dtype=torch.float32)
        self._limits[chosen] = on_device([len(own) for own in draws])
        self._prompted[chosen] = on_device([len(prompt) for prompt in prompts])
        self._made.index_fill_(0, chosen, 0)
        self._running.index_fill_(0, chosen, True)
        self._draw(chosen, states)

    def step(self, count: int) -> None:
        """One more token for each of the first `count` slots that has not stopped."""
        slots, last = torch.arange(count, device=self._device), self._made[:count] - 1
        positions = (self._prompted[:count] + last) * self._running[:count]  # a stopped slot reads no cache
        self._draw(slots, self._forward(Tokens(self._ids[slots, last], positions, self._cache.extending(positions))))

    def running(self) -> list[bool]:
        """This and `answers` wait for the device."""
        return self._running.tolist()

    def answers(self, slots: Sequence[int]) -> list[Completion]:
        chosen = to_device(slots, self._device)
        rows = zip(*(part[chosen].tolist() for part in (self._ids, self._chances, self._made)), strict=True)
        return [Completion(ids[:made], chances[:made], ids[made - 1] in self._end_ids) for ids, chances, made in rows]

    def move(self, source: int, target: int) -> None:
        self._cache.move(source, target)
        for part in (self._ids, self._chances, self._draws, self._prompted, self._made, self._limits, self._running):
            part[target] = part[source]

    def _fill(self, slots: Sequence[int], prompts: Sequence[list[int]]) -> Tensor:
        """Each prompt's last states. They are computed packed, and equal ones once."""
        backbone, on_device = self._policy.backbone, partial(to_device, device=self._device)
        numbers: dict[tuple[int, ...], int] = {}
        kinds = [numbers.setdefault(tuple(prompt), len(numbers)) for prompt in prompts]
        homes = [slots[kinds.index(number)] for number in range(len(numbers))]

        def fill(row: PackedBatch) -> Tensor:
            lengths = [example.tokens for example in row.examples]
            owners = [homes[row.first_example + index] for index, length in enumerate(lengths) for _ in range(length)]
            attend = self._cache.filling(backbone.engine.attention(row.segments), on_device(owners), row.positions)
            return backbone.read(self._policy.adapter, row, on_device(lengths).cumsum(0) - 1, attend)

        states = torch.cat(map_rows(fill, backbone.pack(Example(list(prompt)) for prompt in numbers)))
        if copies := [(homes[kind], slot) for kind, slot in zip(kinds, slots, strict=True) if homes[kind] != slot]:
            self._cache.move(*on_device(copies).unbind(dim=1))
        return states[on_device(kinds)]

    def _draw(self, slots: Tensor, states: Tensor) -> None:
        made, running = self._made[slots], self._running[slots]
        scores = logprobs.logits(self._head(states), self._settings.temperature)
        tokens, chances = sample(scores, self._draws[slots, made])
        self._ids[slots, made], self._chances[slots, made] = tokens, chances
        self._made[slots] = made + running
        self._running[slots] = running & ~self._ends[tokens] & (made + 1 < self._limits[slots])
