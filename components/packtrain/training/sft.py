"""Supervised fine-tuning: imitate the best answers."""

from collections.abc import Sequence
from functools import partial

import torch

from packtrain.data.shards import Shard
from packtrain.examples import Example
from packtrain.models.packing import divide
from packtrain.models.roles import Policy
from packtrain.progress import progress
from packtrain.settings.steps import FitSettings
from packtrain.training.loop import Figures, History, Outcome, fit, require_finite


def train_sft(
    policy: Policy, data: Shard, held_out: Shard, settings: FitSettings, seed: int
) -> tuple[Figures, History]:
    unseen = held_out.first(settings.held_out)
    loss_before = held_out_loss(policy, unseen)
    history = fit(policy.parameters(), partial(backward, policy), data, settings, seed)
    metrics = {
        "loss_before": loss_before,
        "loss_after": held_out_loss(policy, unseen),
        "steps": len(history.steps),
        "tokens": history.work,
        "tokens_per_second": history.rate,
    }
    return metrics, history


def backward(policy: Policy, batch: Sequence[Example]) -> Outcome:
    """Add the gradient of the mean loss over all the batch's answer tokens."""
    targets, total = _answer_tokens(batch), torch.zeros((), device=policy.backbone.device)
    for row in policy.backbone.pack(divide(batch, policy.backbone.budget)):
        loss = -policy.log_probabilities(row).sum() / targets
        loss.backward()
        total += loss.detach()
    return Outcome(sum(example.tokens for example in batch), {"loss": float(total)})


@torch.no_grad()
def held_out_loss(policy: Policy, examples: Sequence[Example]) -> float:
    targets, total = _answer_tokens(examples), 0.0
    with progress("held-out tokens", targets) as advance:
        for row in policy.backbone.pack(examples):
            total -= float(policy.log_probabilities(row).sum())
            advance(len(row.targets), "")
    return require_finite(total / targets)


def _answer_tokens(examples: Sequence[Example]) -> int:
    return sum(len(answer) for example in examples for answer in example.answers)
