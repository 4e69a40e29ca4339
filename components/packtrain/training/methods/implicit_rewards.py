"""What DPO and its kin share: the policy is its own reward model, with β · log(policy / reference) as the reward."""

import hashlib
from array import array
from collections.abc import Iterator, Sequence, Set
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from packtrain.config.sections import FitConfig
from packtrain.data.dataset import Examples
from packtrain.distributed.hardware import to_device
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.heads import Policy
from packtrain.training import losses
from packtrain.training.hooks import Hooks
from packtrain.training.loop import Objective, Outcome, fit, repeats_data
from packtrain.training.methods.reward_model import pair_scores, pair_weights, prompts_of, ranking_metrics
from packtrain.training.state import History, require_finite
from packtrain.types import Example, Metrics


class ImplicitRewards:
    def __init__(self, policy: Policy, beta: float) -> None:
        self.policy = policy
        self.beta = beta
        self.ref_logprobs: dict[str, float] = {}  # by a hash of the prompt and the answer

    @torch.no_grad()
    def cache_reference(self, examples: Sequence[Example]) -> None:
        """Compute the reference's logprobs of the answers that are new."""
        new = (
            Example(each.prompt, [ids for ids in each.answers if _key(each, ids) not in self.ref_logprobs])
            for each in examples
        )
        if wanted := [example for example in new if example.answers]:
            reference = self.policy.reference
            found = reference.backbone.map_batches(partial(sequence_logprobs, reference), wanted)
            self.ref_logprobs.update(zip(_keys(wanted), found.tolist(), strict=True))

    def keep_only(self, keys: Set[str]) -> None:
        """Forget the rest in place, since checkpoints hold this very dict."""
        for key in self.ref_logprobs.keys() - keys:
            del self.ref_logprobs[key]

    def __call__(self, batch: PackedBatch) -> Tensor:
        """Give each answer's reward: [answers]."""
        cached = [self.ref_logprobs[key] for key in _keys(batch.examples)]
        ref_logprobs = to_device(cached, batch.input_ids.device, torch.float32)
        return losses.implicit_rewards(sequence_logprobs(self.policy, batch), ref_logprobs, self.beta)


def train_on_implicit_rewards(
    rewards: ImplicitRewards,
    objective: Objective,
    data: Examples,
    held_out: Examples,
    config: FitConfig,
    seed: int,
    hooks: Hooks,
) -> tuple[Metrics, History]:
    """The reference's logprobs are kept, in checkpoints too, for as long as they may be needed.

    With one epoch those are validation's, and the last batch's, since a question's pairs can go on in the next.
    """
    policy = rewards.policy
    has_later_epochs = repeats_data(data, config)
    validated: set[str] = set()

    def step(examples: list[Example]) -> Outcome:
        rewards.cache_reference(examples)
        outcome = objective.backward(examples)
        if not has_later_epochs:
            rewards.keep_only(validated.union(_keys(examples)))
        return outcome

    def loss(examples: list[Example]) -> float:
        rewards.cache_reference(examples)
        validated.update(_keys(examples))
        return objective.loss(examples)

    totals, history = fit(
        policy, Objective(step, loss, objective.unit), data, config, seed, hooks, rewards.ref_logprobs
    )
    unseen = held_out.first_pairs(config.held_out, policy.backbone.context_length)
    rewards.cache_reference(unseen)
    scores = pair_scores(policy.backbone, rewards, unseen, data.feedback)
    weights = pair_weights(prompts_of(unseen, data.feedback))
    margin = fmean(list(map(require_finite, (scores[:, 0] - scores[:, 1]).tolist())), weights)
    return ranking_metrics(scores, weights) | {"margin": margin} | totals, history


def sequence_logprobs(policy: Policy, batch: PackedBatch) -> Tensor:
    """Sum each answer's logprobs: [answers]."""
    lengths = [len(answer) for example in batch.examples for answer in example.answers]
    return losses.answer_sums(policy.logprobs(batch), to_device(lengths, batch.input_ids.device))


def _keys(examples: Sequence[Example]) -> Iterator[str]:
    return (_key(example, answer) for example in examples for answer in example.answers)


def _key(example: Example, answer: list[int]) -> str:
    return hashlib.blake2b(array("i", [*example.prompt, -1, *answer]), digest_size=10).hexdigest()
