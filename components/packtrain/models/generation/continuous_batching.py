"""Continuous batching: as sequences finish, waiting requests are prefilled into their slots of the KV cache."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from packtrain.config.sections import SamplingConfig
from packtrain.distributed.hardware import to_device
from packtrain.models.engine.cpu_threads import map_micro_batches
from packtrain.models.engine.engine import FastPath
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.generation.kv_cache import new_kv_cache
from packtrain.models.generation.sampling import Completion, next_tokens
from packtrain.models.heads import Policy
from packtrain.models.ops.attention import ModelInput
from packtrain.types import Example

PREFILL_SHARE = 0.25  # of the slots are free before a prefill, since that is a pass through all the weights
STEPS_BETWEEN_SYNCS = 8  # under a CUDA graph: to see which sequences have finished, the host must wait for the GPU


class Request(NamedTuple):
    id: int
    prompt: list[int]
    draw_uniforms: Callable[[], list[float]]  # a random number for each token that its answer may have


def schedule(batch: "RunningBatch", waiting: deque[Request], num_samples: int) -> Iterator[tuple[int, Completion]]:
    """Alternate between prefill and decode, and yield each request's id and completion as it finishes."""
    decode_all = batch.engine.maybe_cuda_graph(partial(batch.decode, batch.size))
    while waiting or batch.requests:
        free = [slot for slot in range(batch.size) if slot not in batch.requests]
        if waiting and len(free) >= max(PREFILL_SHARE * batch.size, min(num_samples, batch.size)):
            room = len(free) // num_samples * num_samples or len(free)  # a prompt's samples share one prefill
            batch.admit({slot: waiting.popleft() for slot in free[: min(room, len(waiting))]})
        elif FastPath.GRAPHS in batch.engine.paths:  # its shape is static, so free slots idle
            for _ in range(STEPS_BETWEEN_SYNCS):
                decode_all()
        else:
            batch.condense()
            batch.decode(len(batch.requests))
        yield from batch.pop_finished()


class RunningBatch:
    """Holds the sequences that are being decoded, one in each slot. All that a decode step touches is on the device."""

    def __init__(self, policy: Policy, size: int, max_prompt: int, config: SamplingConfig, eos: Sequence[int]) -> None:
        self._policy, self.size, self._config, self._eos_ids = policy, size, config, eos
        self.engine = engine = policy.backbone.engine
        self.requests: dict[int, Request] = {}  # by slot
        self._forward = engine.forward_with(policy.adapter)
        self._lm_head = policy.lm_head
        self._cache = new_kv_cache(engine, size, max_prompt, config.max_new_tokens)
        self._to_device = partial(to_device, device=engine.device)
        zeros = partial(torch.zeros, device=engine.device)
        self._is_eos = zeros(engine.dims.vocab_size, dtype=torch.bool).index_fill_(0, self._to_device(eos), True)
        columns = config.max_new_tokens + 1  # a slot that has stopped goes on writing, just after its answer
        self._ids = zeros(size, columns, dtype=torch.long)
        self._logprobs, self._uniforms = (zeros(size, columns) for _ in range(2))
        self._prompt_lens, self._generated, self._max_tokens = (zeros(size, dtype=torch.long) for _ in range(3))
        self._running = zeros(size, dtype=torch.bool)

    def admit(self, requests: dict[int, Request]) -> None:
        """Prefill the requests into these slots, and sample each one's first token."""
        prompts = [request.prompt for request in requests.values()]
        uniforms = [request.draw_uniforms() for request in requests.values()]
        hidden_states = self._prefill(list(requests), prompts)
        slots = self._to_device(list(requests))
        padded = [own + [0] * (self._uniforms.shape[1] - len(own)) for own in uniforms]
        self._uniforms[slots] = self._to_device(padded, dtype=torch.float32)
        self._max_tokens[slots] = self._to_device(list(map(len, uniforms)))
        self._prompt_lens[slots] = self._to_device(list(map(len, prompts)))
        self._generated.index_fill_(0, slots, 0)
        self._running.index_fill_(0, slots, True)
        self._sample(slots, hidden_states)
        self.requests.update(requests)

    def decode(self, count: int) -> None:
        """Sample one more token for each of the first `count` slots that has not stopped."""
        slots = torch.arange(count, device=self.engine.device)
        last = self._generated[:count] - 1
        positions = (self._prompt_lens[:count] + last) * self._running[:count]  # a stopped slot reads no cache
        self._sample(slots, self._forward(ModelInput(self._ids[slots, last], positions, self._cache.decode(positions))))

    def pop_finished(self) -> Iterator[tuple[int, Completion]]:
        """Free the slots that have stopped. This syncs with the host."""
        running = self._running.tolist()
        if stopped := [slot for slot in self.requests if not running[slot]]:
            slots = self._to_device(stopped)
            columns = (part[slots].tolist() for part in (self._ids, self._logprobs, self._generated))
            for slot, ids, logprobs, length in zip(stopped, *columns, strict=True):
                request = self.requests.pop(slot)
                self._policy.backbone.flop_counter.add_decode(len(request.prompt), length)
                yield request.id, Completion(ids[:length], logprobs[:length], ids[length - 1] in self._eos_ids)

    def condense(self) -> None:
        """Move the last sequences into the free slots, so that only running ones are computed."""
        gaps = [slot for slot in range(len(self.requests)) if slot not in self.requests]
        counters = self._prompt_lens, self._generated, self._max_tokens, self._running
        for gap, last in zip(gaps, sorted(self.requests, reverse=True), strict=False):
            self.requests[gap] = self.requests.pop(last)
            self._cache.copy_slots(last, gap)
            for part in (self._ids, self._logprobs, self._uniforms, *counters):
                part[gap] = part[last]

    def _prefill(self, slots: Sequence[int], prompts: Sequence[list[int]]) -> Tensor:
        """Return each prompt's last hidden states. The prompts are packed, and equal ones are computed once."""
        backbone, on_device = self._policy.backbone, self._to_device
        unique: dict[tuple[int, ...], int] = {}
        inverse = [unique.setdefault(tuple(prompt), len(unique)) for prompt in prompts]
        first_slots = [slots[inverse.index(number)] for number in range(len(unique))]

        def prefill(batch: PackedBatch) -> Tensor:
            lengths = [example.tokens for example in batch.examples]
            slot_mapping = [first_slots[at] for at, n in enumerate(lengths, batch.first_example) for _ in range(n)]
            attention = self.engine.attention(batch.segments)
            attention = self._cache.prefill(attention, on_device(slot_mapping), batch.positions)
            return backbone.hidden_states(self._policy.adapter, batch, on_device(lengths).cumsum(0) - 1, attention)

        hidden_states = torch.cat(map_micro_batches(prefill, backbone.pack([Example(list(ids)) for ids in unique])))
        if copies := [(first_slots[at], to) for at, to in zip(inverse, slots, strict=True) if first_slots[at] != to]:
            self._cache.copy_slots(*on_device(copies).unbind(dim=1))
        return hidden_states[on_device(inverse)]

    def _sample(self, slots: Tensor, hidden_states: Tensor) -> None:
        generated, running = self._generated[slots], self._running[slots]
        logits = self._lm_head(hidden_states)
        tokens, logprobs = next_tokens(logits, self._config.temperature, self._uniforms[slots, generated])
        self._ids[slots, generated] = tokens
        self._logprobs[slots, generated] = logprobs
        self._generated[slots] = generated + running
        self._running[slots] = running & ~self._is_eos[tokens] & (generated + 1 < self._max_tokens[slots])
