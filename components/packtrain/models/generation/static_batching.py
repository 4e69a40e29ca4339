"""Sampling from a model that is not packed, through its own `generate`, which knows its kind of cache.

All sequences are at the same position, so none is padded. They start together after the shortest prompt, and a
longer one is fed the rest of its prompt while the others already answer. Each token is still drawn by our sampler.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import GenerationConfig

from packtrain.distributed.hardware import to_device
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.generation.sampling import Completion, sample
from packtrain.models.ops import logprobs


def answer_together(
    engine: Engine, prompts: Sequence[list[int]], draws: Sequence[list[float]], temperature: float, ends: Sequence[int]
) -> list[Completion]:
    """`draws` has a random number for each token that an answer may have."""
    unpacked = engine.unpacked
    lines = [unpacked.line(prompt) for prompt in prompts]
    lengths, given = [len(line.ids) for line in lines], unpacked.padded([line.ids for line in lines])
    ids, chooser = given[:, : min(lengths)], _Chooser(given, lengths, draws, temperature, ends)
    if FastPath.CACHE in engine.paths:
        most = max(lengths) - min(lengths) + max(map(len, draws))
        greedy = GenerationConfig(max_new_tokens=most, decoder_start_token_id=lines[0].ids[0], use_cache=True)
        steering = {"logits_processor": [chooser.choose], "stopping_criteria": [chooser.stopped]}
        engine.model.generate(**unpacked.inputs(lines, ids), generation_config=greedy, **steering)
    while not chooser.stopped().all():  # with no cache, each token takes a whole pass
        scores = chooser.choose(ids, engine.lm_head(unpacked.last_states(lines, ids)))
        ids = torch.cat([ids, scores.argmax(dim=1, keepdim=True)], dim=1)
    return chooser.answers()


class _Chooser:
    def __init__(
        self, given: Tensor, lengths: list[int], draws: Sequence[list[float]], temperature: float, ends: Sequence[int]
    ) -> None:
        device = given.device
        self._given, self._prompted, self._temperature = given, to_device(lengths, device), temperature
        self._limits, self._ends, most = (
            to_device(list(map(len, draws)), device),
            to_device(ends, device),
            max(map(len, draws)),
        )
        self._draws = to_device([own + [0] * (most - len(own)) for own in draws], device, torch.float32)
        self._running = torch.ones(len(given), dtype=torch.bool, device=device)
        self._steps: list[tuple[Tensor, Tensor, Tensor]] = []  # tokens, their chances, and which belong to an answer

    def choose(self, so_far: Tensor, scores: Tensor) -> Tensor:
        """Scores in which only the next token is possible."""
        column, most = so_far.shape[1], self._draws.shape[1]
        made = column - self._prompted
        draws = self._draws.gather(1, made.clamp(0, most - 1)[:, None]).squeeze(1)
        tokens, chances = sample(logprobs.logits(scores, self._temperature), draws)
        answering = self._running & (made >= 0)
        self._steps.append((tokens, chances, answering))
        self._running = self._running & ~(answering & (torch.isin(tokens, self._ends) | (made + 1 == self._limits)))
        if column < self._given.shape[1]:
            tokens = tokens.where(made >= 0, self._given[:, column])
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens[:, None], 0)

    def stopped(self, *_so_far: object) -> Tensor:
        return ~self._running

    def answers(self) -> list[Completion]:
        ends, answers = self._ends.tolist(), []
        columns = (torch.stack(part, dim=1).cpu() for part in zip(*self._steps, strict=True))
        for tokens, chances, kept in zip(*columns, strict=True):
            ids = tokens[kept].tolist()
            answers.append(Completion(ids, chances[kept].tolist(), ids[-1] in ends))
        return answers
