"""Proximal policy optimization against the reward model."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
from torch import Tensor

from packtrain.examples import Prompt
from packtrain.models.packing import Row
from packtrain.progress import say
from packtrain.settings.steps import PpoSettings
from packtrain.training import losses
from packtrain.training.loop import Figures, History, Optimizer, Outcome, backpropagate, run_steps
from packtrain.training.rollouts import PpoModels, Rollout, roll_out


def train_ppo(
    models: PpoModels, prompts: Sequence[Prompt], settings: PpoSettings, seed: int
) -> tuple[Figures, History]:
    learner = Learner(models, settings)

    def learn(numbered: tuple[int, list[Prompt]]) -> Outcome:
        step, batch = numbered
        rollout = roll_out(models, batch, settings, (seed, step))
        if step == 0:
            _warn_if_unfinished(rollout, settings)
        return Outcome(len(batch), learner.update(rollout))

    batches = enumerate(_batches(prompts, settings.batch_size, seed))
    history = run_steps("training", batches, settings.max_steps, learn)
    first, last = history.steps[0], history.steps[-1]
    metrics = {
        "first_kl": first["kl"],
        "final_kl": last["kl"],
        "reward_before": first["reward"],
        "reward_after": last["reward"],
        "steps": len(history.steps),
        "episodes": history.work,
        "episodes_per_second": history.rate,
    }
    return metrics, history


class Learner:
    """Updates the policy and the value model from rollouts. Each has its optimizer, and so its own clipping."""

    def __init__(self, models: PpoModels, settings: PpoSettings) -> None:
        self._models, self._settings = models, settings
        self._policy_optimizer = Optimizer(models.policy.parameters(), settings.learning_rate)
        self._value_optimizer = Optimizer(models.value.parameters(), settings.learning_rate)
        self.kl_coefficient = settings.kl

    def update(self, rollout: Rollout) -> Figures:
        policy, value, settings = self._models.policy, self._models.value, self._settings
        rewards = losses.token_rewards(rollout.scores, rollout.kl, rollout.lengths, self.kl_coefficient)
        advantages, returns = losses.estimate_advantages(rewards, rollout.values, rollout.lengths)
        advantages = losses.whiten(advantages)

        def policy_loss(row: Row) -> Tensor:
            current = policy.log_probabilities(row, settings.temperature)
            return losses.policy_loss(current, rollout.log_probabilities[row.span], advantages[row.span])

        def value_loss(row: Row) -> Tensor:
            return losses.value_loss(value.values(row), rollout.values[row.span], returns[row.span])

        for _ in range(settings.epochs):
            self._policy_optimizer.step(backpropagate(policy.parameters(), rollout.rows, policy_loss, len(rewards)))
            self._value_optimizer.step(backpropagate(value.parameters(), rollout.rows, value_loss, len(rewards)))
        figures = _figures(rollout)
        if settings.kl_target:
            episodes = len(rollout.lengths)
            self.kl_coefficient = losses.adapt_kl(self.kl_coefficient, figures["kl"], settings.kl_target, episodes)
        return figures


def _figures(rollout: Rollout) -> Figures:
    """Means over the answers."""
    return {
        "reward": float(rollout.scores.mean()),
        "kl": float(rollout.kl.sum()) / len(rollout.lengths),
        "length": float(rollout.lengths.float().mean()),
        "finished": float(rollout.finished.float().mean()),
    }


def _batches(prompts: Sequence[Prompt], size: int, seed: int) -> Iterator[list[Prompt]]:
    """Full batches without end, in a new order each time that the prompts run out."""
    orders = (np.random.default_rng([seed, epoch]).permutation(len(prompts)) for epoch in count())
    stream = (prompts[index] for order in orders for index in order)
    while True:
        yield list(islice(stream, size))


def _warn_if_unfinished(rollout: Rollout, settings: PpoSettings) -> None:
    unfinished = float((~rollout.finished).float().mean())
    if unfinished > 0.5:
        cure = "raise it"
        if settings.unfinished_penalty:
            cure += " or set `ppo.unfinished_penalty: 0`, or PPO may only learn to stop early"
        say(
            f"  Warning: {unfinished:.0%} of the SFT model's answers do not end within "
            f"`ppo.max_new_tokens` ({settings.max_new_tokens}): {cure}."
        )
