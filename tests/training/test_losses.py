"""Each expected value is worked out by hand in the comment beside it."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from packtrain.training import losses
from packtrain.training.loop import lr_multiplier
from packtrain.training.state import History


def close(actual, expected):
    return actual.tolist() == pytest.approx(expected, abs=1e-5)


def test_ranking_loss():
    # Margins of ln 3, 0 and -ln 3 give the better answer chances of 3/4, 1/2 and 1/4.
    loss = losses.ranking_loss(tensor([math.log(3), 0, 0]), tensor([[0, 1], [1, 2], [2, 0]]))
    assert close(loss, [math.log(4 / 3), math.log(2), math.log(4)])


def test_each_token_pays_its_kl_and_the_last_gets_the_score():
    rewards = losses.token_rewards(tensor([2.0, -1.0]), tensor([0.5, -0.2, 0.1, 1.0]), tensor([3, 1]), 0.1)
    assert close(rewards, [-0.05, 0.02, 2 - 0.01, -1 - 0.1])


def test_advantages_of_three_tokens_beside_an_answer_of_one():
    # Surprises: -0.05 + 0.2 - 0.5 = -0.35;  0.02 + 1 - 0.2 = 0.82;  1.99 + 0 - 1 = 0.99.
    # Backwards: 0.99;  0.82 + 0.95 * 0.99 = 1.7605;  -0.35 + 0.95 * 1.7605 = 1.322475.
    rewards, values = tensor([-0.05, 0.02, 1.99, -1.1]), tensor([0.5, 0.2, 1.0, 0.4])
    advantages = losses.estimate_advantages(rewards, values, tensor([3, 1]))
    assert close(advantages, [1.322475, 1.7605, 0.99, -1.5])


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5))
def test_advantages_equal_the_recurrence_token_by_token(lengths):
    rewards, values = torch.randn(2, sum(lengths), generator=torch.Generator().manual_seed(0))
    expected = []
    for answer in zip(rewards.split(lengths), values.split(lengths), strict=True):
        backwards, next_value = [0], 0
        for reward, value in reversed(list(zip(*answer, strict=True))):
            backwards.append(float(reward + next_value - value) + 0.95 * backwards[-1])
            next_value = value
        expected += backwards[:0:-1]
    assert losses.estimate_advantages(rewards, values, tensor(lengths)).tolist() == pytest.approx(expected, abs=1e-4)


def test_whitening():
    assert close(losses.whiten(tensor([1.0, 2.0, 3.0])), [-math.sqrt(1.5), 0, math.sqrt(1.5)])
    assert close(losses.whiten(tensor([7.0])), [0])


@pytest.mark.parametrize(
    ("advantage", "expected", "gradient"),
    [
        (2.0, [-2.4, -2.0, -1.0], [0.0, -2.0, -1.0]),  # no more credit past 1.2
        (-2.0, [3.0, 2.0, 1.6], [3.0, 2.0, 0.0]),  # no more credit below 0.8
    ],
)
def test_clipped_policy_loss_at_three_ratios(advantage, expected, gradient):
    current = tensor([0.3, 0.2, 0.1]).log().requires_grad_()  # ratios of 1.5, 1 and 0.5
    loss = losses.policy_loss(current, tensor([0.2] * 3).log(), tensor([advantage] * 3))
    loss.sum().backward()
    assert close(loss, expected)
    assert close(current.grad, gradient)


def test_clipped_value_loss():
    # From 0 towards a return of 1: 0.1 is inside the clip, 0.9 counts as 0.2, and -1 pays in full.
    loss = losses.value_loss(tensor([0.1, 0.9, -1.0]), tensor([0.0] * 3), tensor([1.0] * 3))
    assert close(loss, [0.81 / 2, 0.64 / 2, 4 / 2])


@pytest.mark.parametrize(("kl", "expected"), [(6, 0.2), (6.6, 0.202), (60, 0.204), (0, 0.196)])
def test_kl_controller(kl, expected):
    assert losses.adapt_kl(0.2, kl, target=6, episodes=1000) == pytest.approx(expected)


def test_learning_rate_warms_up_and_falls_to_a_tenth():
    assert [lr_multiplier(step, 200) for step in (0, 5, 6, 103, 200)] == pytest.approx([1 / 6, 1, 1, 0.55, 0.1])
    assert lr_multiplier(0, 1) == 1


def test_rate_leaves_out_the_first_step():
    history = History()
    history.steps = [{"work": 10, "seconds": 100}, {"work": 10, "seconds": 1}, {"work": 20, "seconds": 2}]
    assert (history.work, history.rate) == (40, 10)


def test_group_advantages():
    # Totals of 1 + 2, 0 and 6 have the others' means 3, 4.5 and 1.5. The second prompt's answers are all alike.
    rewards, lengths = tensor([1.0, 2, 0, 6, 5, 2, 3, 5]), tensor([2, 1, 1, 1, 2, 1])
    assert close(losses.group_advantages(rewards, lengths, 3), [0, 0, -4.5, 4.5, 0, 0, 0, 0])


def test_dpo_loss():
    # The policy makes the better answer 3 times as likely as the reference does, and the worse a third. With beta
    # one half, the margin is ln 3, and so the better one's chance 3/4.
    policy = losses.answer_sums(tensor([0.6, 0.5, 0.1]).log(), tensor([2, 1]))
    rewards = losses.implicit_rewards(policy, tensor([0.1, 0.3]).log(), beta=0.5)
    assert close(losses.ranking_loss(rewards, tensor([[0, 1]])), [math.log(4 / 3)])


def test_distillation_loss():
    # KL((3/4, 1/4) | (1/2, 1/2)) = 3/4 ln 3/2 + 1/4 ln 1/2, which the other direction (0.1438) is not.
    assert close(losses.distillation_loss(tensor([[0.0, 0]]), tensor([[math.log(3), 0]]), 1), [0.130812])
    # At a temperature of 2, odds of 9 become 3, and the loss is 4 times as large. The teacher's padding is left out.
    assert close(losses.distillation_loss(tensor([[0.0, 0]]), tensor([[math.log(9), 0, 7]]), 2), [4 * 0.130812])
