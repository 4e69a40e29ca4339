"""Direct preference optimization (Rafailov et al., 2023): the policy is its own reward model."""

import hashlib
import math
from array import array
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from packtrain.config.specs.dpo import DpoConfig
from packtrain.data.dataset import Examples
from packtrain.distributed.hardware import to_device
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.heads import Policy
from packtrain.training import losses
from packtrain.training.gradients import backpropagate
from packtrain.training.hooks import NO_HOOKS, Hooks
from packtrain.training.loop import Outcome, extent, fit, step_count
from packtrain.training.methods.reward_model import pair_scores, ranking_metrics
from packtrain.training.state import History, require_finite
from packtrain.training.throughput import Throughput
from packtrain.types import Example, Metrics


def train_dpo(
    policy: Policy, data: Examples, held_out: Examples, settings: DpoConfig, seed: int, hooks: Hooks = NO_HOOKS
) -> tuple[Metrics, History]:
    seen_again = step_count(data, settings) > math.ceil(data.size / settings.batch_size)
    rewards, throughput = ImplicitRewards(policy, settings.beta, seen_again), Throughput("pairs", policy.backbone)
    history = fit(policy.parameters(), rewards.backward, data, settings, seed, hooks, throughput, rewards.kept)
    unseen = held_out.first(settings.held_out)
    rewards.look_up(unseen)
    scores = pair_scores(policy.backbone, rewards.of, unseen)
    metrics = {
        **ranking_metrics(scores),
        "margin": require_finite(float((scores[:, 0] - scores[:, 1]).mean())),
        **extent(history, data, settings.batch_size),
        "pairs": history.work,
        "pairs_per_second": history.rate,
    }
    return metrics, history


class ImplicitRewards:
    """The reference's log-probability of each answer is computed once, and kept in checkpoints for later epochs."""

    def __init__(self, policy: Policy, beta: float, seen_again: bool) -> None:
        self._policy, self._beta, self._seen_again = policy, beta, seen_again
        self.kept: Metrics = {}

    def backward(self, batch: Sequence[Example]) -> Outcome:
        """Set the gradient of the mean loss over all the batch's pairs."""
        self.look_up(batch)
        pairs = sum(example.size for example in batch)
        loss = backpropagate(self._policy, batch, lambda row: losses.ranking_loss(self.of(row), row.pairs), pairs)
        if not self._seen_again:
            self.kept.clear()
        return Outcome(pairs, {"loss": loss})

    @torch.no_grad()
    def look_up(self, examples: Sequence[Example]) -> None:
        """Under the reference, for the answers that are new."""
        new = (
            Example(each.prompt, [ids for ids in each.answers if _key(each, ids) not in self.kept]) for each in examples
        )
        if wanted := [example for example in new if example.answers]:
            backbone = self._policy.backbone
            found = backbone.map_batches(partial(_answer_totals, Policy(backbone)), wanted)
            self.kept.update(zip(_keys(wanted), found.tolist(), strict=True))

    def of(self, row: PackedBatch) -> Tensor:
        """[answers]."""
        reference = to_device([self.kept[key] for key in _keys(row.examples)], row.input_ids.device, torch.float32)
        return losses.implicit_rewards(_answer_totals(self._policy, row), reference, self._beta)


def _answer_totals(policy: Policy, row: PackedBatch) -> Tensor:
    lengths = [len(answer) for example in row.examples for answer in example.answers]
    return losses.answer_sums(policy.logprobs(row), to_device(lengths, row.input_ids.device))


def _keys(examples: Sequence[Example]) -> Iterator[str]:
    return (_key(example, answer) for example in examples for answer in example.answers)


def _key(example: Example, answer: list[int]) -> str:
    return hashlib.blake2b(array("i", [*example.prompt, -1, *answer]), digest_size=10).hexdigest()
