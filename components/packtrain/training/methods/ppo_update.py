"""PPO's updates of the policy and the value model, from one rollout."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from packtrain.config import schedule
from packtrain.config.specs.ppo import PpoConfig
from packtrain.distributed import collectives
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.heads import Policy, Scorer
from packtrain.training import losses
from packtrain.training.gradients import backpropagate
from packtrain.training.methods.rollouts import Minibatch, PpoModels, Rollout, minibatches, sampled_logprobs
from packtrain.training.state import Optimizer, TrainState

# From a micro-batch's predictions now and before any update, and its tokens and answers in the rollout: [tokens]
TokenLoss = Callable[[Tensor, Tensor, slice, slice], Tensor]


class Learner:
    """Updates the policy and the value model from rollouts. Each has its optimizer, and so its own clipping."""

    def __init__(self, models: PpoModels, config: PpoConfig, steps: int = 1) -> None:
        self._models = models
        self._config = config
        rate = schedule.ppo_learning_rate(steps, config)
        updates = steps * config.epochs * min(config.minibatches, config.batch_size or config.minibatches)
        warm_up = max(1, math.ceil(config.warmup_ratio * updates))
        optimizers = [
            Optimizer(
                role.parameters(),
                rate,
                lambda update: min(1, (update + 1) / warm_up),
                config.weight_decay,
                config.max_grad_norm,
            )
            for role in (models.policy, models.value)
            if role
        ]
        self._policy_optimizer, self._value_optimizer = optimizers[0], optimizers[-1]
        self.state = TrainState(optimizers, {"kl": config.kl})

    @property
    def kl_coefficient(self) -> float:
        return float(self.state.extra["kl"])

    def learn(self, rollout: Rollout) -> dict[str, Tensor]:
        """Update, unless the scores are all alike: scaling would then make advantages of the KL's noise."""
        config = self._config
        compared = config.group_size if config.advantage == "group" else len(rollout.lengths)
        is_informative = losses.share_that_differ(rollout.scores, compared)
        metrics = self.update(rollout) if is_informative else _metrics(rollout, rollout.logprobs)
        return metrics | {"rewards_differ": losses.share_that_differ(rollout.rewards, compared)}

    def update(self, rollout: Rollout) -> dict[str, Tensor]:
        config, metrics = self._config, {}
        divergence = rollout.logprobs - rollout.ref_logprobs
        rewards = losses.token_rewards(rollout.scores, divergence, rollout.lengths, self.kl_coefficient)
        if self._models.value:
            advantages, metrics["value_loss"] = self._update_value(self._models.value, rollout, rewards)
            advantages = losses.whiten(advantages)
        else:  # only scaled: each group is centred already
            advantages = losses.group_advantages(rewards, rollout.lengths, config.group_size)
            advantages = advantages * torch.rsqrt(advantages.square().mean() + 1e-8)
        metrics = self._update_policy(rollout, advantages) | metrics
        if config.kl_target:
            kl = float(metrics["kl"])
            episodes = len(rollout.lengths)
            self.state.extra["kl"] = losses.adapt_kl(self.kl_coefficient, kl, config.kl_target, episodes)
        return metrics

    def _update_value(self, value: Scorer, rollout: Rollout, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Return the advantages, by the values before any update, and the mean loss."""
        estimate = partial(losses.estimate_advantages, gae_lambda=self._config.gae_lambda)

        def loss(current: Tensor, old: Tensor, tokens: slice, answers: slice) -> Tensor:
            returns = old + estimate(rewards[tokens], old, rollout.lengths[answers])
            return losses.value_loss(current, old, returns, self._config.clip)

        old_values, _, mean = self._descend(value, self._value_optimizer, rollout, value.values, loss)
        return estimate(rewards, old_values, rollout.lengths), mean

    def _update_policy(self, rollout: Rollout, advantages: Tensor) -> dict[str, Tensor]:
        """The old logprobs are not the sampler's, which differ by bfloat16's rounding.

        That is harmless noise in a penalty, but it would move the first ratio off 1, and pass for KL in the metrics.
        """
        policy, clip = self._models.policy, self._config.clip

        def loss(current: Tensor, old: Tensor, tokens: slice, _answers: slice) -> Tensor:
            return losses.policy_loss(current, old, advantages[tokens], clip)

        predict = partial(sampled_logprobs, policy, self._config.sampling.temperature)
        old_logprobs, logprobs, mean = self._descend(policy, self._policy_optimizer, rollout, predict, loss)
        clipped = losses.is_clipped(logprobs, old_logprobs, advantages, clip)
        return _metrics(rollout, old_logprobs) | {"policy_loss": mean, "clip_fraction": clipped.float().mean()}

    def _descend(
        self,
        role: Policy | Scorer,
        optimizer: Optimizer,
        rollout: Rollout,
        predict: Callable[[PackedBatch], Tensor],
        loss: TokenLoss,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the predictions before any update [tokens], those in each epoch [epochs, tokens], and the mean loss.

        The first minibatch's old predictions come from its first update, which saves a pass.
        """
        first, *later = parts = minibatches(rollout.examples, self._config.minibatches)
        old = torch.zeros_like(rollout.logprobs)
        seen = old.repeat(self._config.epochs, 1)
        with torch.no_grad():
            for part in later:
                old[part.tokens] = role.backbone.map_batches(predict, part.examples)

        def losses_of(epoch: int, part: Minibatch, batch: PackedBatch) -> Tensor:
            tokens, answers = part.place_of(batch)
            current = predict(batch)
            seen[epoch, tokens] = current.detach()
            return loss(current, (seen[0] if part is first else old)[tokens].clone(), tokens, answers)

        means = []
        for epoch in range(self._config.epochs):
            for part in parts:
                count = part.tokens.stop - part.tokens.start
                means.append(backpropagate(role, part.examples, partial(losses_of, epoch, part), count, in_order=True))
                optimizer.step(means[-1])
        collectives.all_reduce_sum([seen])  # each rank has filled in its own tokens
        old[first.tokens] = seen[0, first.tokens]
        return old, seen, torch.stack(means).mean()


def _metrics(rollout: Rollout, logprobs: Tensor) -> dict[str, Tensor]:
    """Take the means over the answers. The entropy is a token's: the sampled tokens' mean surprisal estimates it."""
    return {
        "reward": rollout.scores.mean(),
        "kl": (logprobs - rollout.ref_logprobs).sum() / len(rollout.lengths),
        "length": rollout.lengths.float().mean(),
        "finished": rollout.finished.float().mean(),
        "entropy": -logprobs.mean(),
    }
