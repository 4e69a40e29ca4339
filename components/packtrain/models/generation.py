"""Sampling answers in batches, on a cache that finished sequences leave."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from packtrain.errors import Failure
from packtrain.examples import Example
from packtrain.models import lm_head
from packtrain.models.attention import KeyValueCache
from packtrain.models.lanes import over_rows
from packtrain.models.packing import Row
from packtrain.models.roles import Policy
from packtrain.settings.steps import SamplingSettings

BATCH_SIZE = 64


class Sample(NamedTuple):
    ids: list[int]  # with the end token, if it finished
    log_probabilities: list[float]
    finished: bool


def generate(
    policy: Policy,
    prompts: Sequence[list[int]],
    settings: SamplingSettings,
    end_ids: Sequence[int],
    seed: Sequence[int],
) -> Iterator[Sample]:
    """One answer for each prompt, in order, from the plain softmax at the temperature.

    An answer's random numbers come from `seed` and its prompt's index, so batching does not change it.
    """
    for start in range(0, len(prompts), BATCH_SIZE):
        batch = prompts[start : start + BATCH_SIZE]
        streams = (np.random.default_rng([*seed, start + index]) for index in range(len(batch)))
        draws = np.stack([stream.random(settings.max_new_tokens, np.float32) for stream in streams])
        yield from _decode(policy, batch, torch.from_numpy(draws), settings.temperature, end_ids)


def sample(scores: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """By inverse CDF. scores: [rows, vocabulary]; draws: [rows] in [0, 1). Returns tokens, log-probabilities."""
    probabilities = scores.softmax(dim=1)
    cumulative = probabilities.cumsum(dim=1)
    total = cumulative[:, -1:]
    if not total.isfinite().all():
        raise Failure("The model's output is not finite: lower the learning rate that it was trained with.")
    tokens = torch.searchsorted(cumulative, draws[:, None] * total, right=True)
    tokens.clamp_(max=scores.shape[1] - 1)
    # Divided by the total again: softmax's own sum drops the smallest terms, which would show up as KL.
    return tokens.squeeze(1), (probabilities.gather(1, tokens) / total).log().squeeze(1)


@torch.no_grad()
def _decode(
    policy: Policy, prompts: Sequence[list[int]], draws: Tensor, temperature: float, end_ids: Sequence[int]
) -> list[Sample]:
    backbone, limit = policy.backbone, draws.shape[1]
    cache = KeyValueCache(len(prompts), max(map(len, prompts)) + limit)
    hidden = _prefill(policy, prompts, cache)
    draws, ends = draws.to(backbone.device), torch.tensor(end_ids, device=backbone.device)
    starts = torch.tensor([len(prompt) for prompt in prompts], device=backbone.device)
    ids, chances = torch.full_like(draws, -1, dtype=torch.long), torch.zeros_like(draws)
    active = torch.arange(len(prompts), device=backbone.device)  # which prompt is in each row of the cache
    for step in range(limit):
        scores = lm_head.logits(hidden, backbone.head, temperature)
        ids[active, step], chances[active, step] = sample(scores, draws[active, step])
        active = _drop_finished(active, torch.isin(ids[active, step], ends), cache)
        if len(active) == 0 or step == limit - 1:
            break
        positions = starts[active] + step
        attend = cache.extending(positions)
        hidden = backbone.hidden(policy.adapter, ids[active, step, None], positions[:, None], attend)[:, 0]
    rows = zip(ids.tolist(), chances.tolist(), (ids >= 0).sum(dim=1).tolist(), strict=True)
    return [Sample(row[:length], logs[:length], row[length - 1] in end_ids) for row, logs, length in rows]


def _prefill(policy: Policy, prompts: Sequence[list[int]], cache: KeyValueCache) -> Tensor:
    """Put the prompts in the cache, packed, and return the state at the end of each."""
    backbone = policy.backbone

    def fill(row: Row) -> Tensor:
        lengths = torch.tensor([example.tokens for example in row.examples], device=backbone.device)
        attend = cache.filling(row.attention, row.first_example + torch.repeat_interleave(lengths), row.positions)
        return backbone.read(policy.adapter, row, lengths.cumsum(0) - 1, attend)

    return over_rows(fill, backbone.pack(Example(prompt) for prompt in prompts))


def _drop_finished(active: Tensor, finished: Tensor, cache: KeyValueCache) -> Tensor:
    """The last rows move into the gaps, so the cache is never copied whole."""
    remaining = int((~finished).sum())
    gaps = finished[:remaining].nonzero().squeeze(1)
    if len(gaps):
        movers = remaining + (~finished[remaining:]).nonzero().squeeze(1)
        cache.move(movers, gaps)
        active[gaps] = active[movers]
    return active[:remaining]
