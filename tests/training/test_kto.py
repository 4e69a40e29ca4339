"""KTO and the judge's loss on thumbs, against values worked out by hand and against plain transformers."""

import math
import random
from dataclasses import replace

import pytest
import torch

from packtrain.config.sections import FitConfig, LoraConfig
from packtrain.config.specs.kto import KtoConfig
from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy, Scorer
from packtrain.training.losses import thumbs_loss
from packtrain.training.methods import kto
from packtrain.training.methods.implicit_rewards import ImplicitRewards
from packtrain.training.methods.reward_model import train_reward
from packtrain.types import Example
from tests import plain, tiny

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4


def with_thumbs(examples, seed=0):
    rng = random.Random(seed)
    return [replace(each, labels=tuple(rng.random() < 0.5 for _ in each.answers)) for each in examples]


def test_the_loss_and_its_gradient_by_hand():
    """With z = 0.5 the gains are ln 3, -ln 3 and 0, whose sigmoids are 3/4, 1/4 and 1/2."""
    rewards = (0.5 + torch.tensor([LN3, -LN3, 0, LN3, -LN3, 0])).requires_grad_()
    labels = torch.tensor([True] * 3 + [False] * 3)
    loss = kto.kto_loss(rewards, labels, torch.tensor(0.5), (1.0, 2.0))
    assert loss.tolist() == pytest.approx([0.25, 0.75, 0.5, 1.5, 0.5, 1.0])
    loss.sum().backward()
    assert rewards.grad.tolist() == pytest.approx([-3 / 16, -3 / 16, -1 / 4, 3 / 8, 3 / 8, 1 / 2])


def test_the_judges_loss_by_hand():
    loss = thumbs_loss(torch.tensor([LN3, LN3, 0]), torch.tensor([True, False, False]), (3.0, 0.5))
    assert loss.tolist() == pytest.approx([3 * 0.287682, 0.5 * 1.386294, 0.5 * 0.693147], abs=1e-5)


@pytest.mark.parametrize(("family", "seed"), [("llama", 0), ("llama", 1), ("llama", 2), ("llama", 3), ("t5", 0)])
def test_a_steps_loss_and_gradient_equal_the_plain_ones(family, seed, random_models, tmp_path):
    policy = tiny.disturb(Policy.new(Backbone(random_models[family], "float32"), LoraConfig(rank=2), 0))
    policy.save(tmp_path)
    adapted, reference = plain.load(random_models[family], tmp_path), plain.load(random_models[family])
    policy.backbone.token_budget.micro_batch = 12  # so that questions are divided too
    examples = with_thumbs(tiny.random_examples(5, seed, answers=(1, 5)))

    def log_ratio(prompt, answer):
        return (plain.logprobs(adapted, prompt, answer) - plain.logprobs(reference, prompt, answer)).sum()

    mismatched = [log_ratio(examples[at - 1].prompt, answer) for at in range(5) for answer in examples[at].answers]
    z0 = max(0.0, torch.stack(mismatched).mean().item())
    losses = [
        1.5 - 1.5 * torch.sigmoid(0.3 * (log_ratio(each.prompt, answer) - z0))
        if up
        else 0.7 - 0.7 * torch.sigmoid(0.3 * (z0 - log_ratio(each.prompt, answer)))
        for each in examples
        for answer, up in zip(each.answers, each.labels, strict=True)
    ]
    expected = torch.stack(losses).mean()
    expected.backward()
    rewards = ImplicitRewards(policy, 0.3)
    rewards.cache_reference(examples)
    metrics = kto.backward(rewards, (1.5, 0.7), examples).metrics
    assert float(metrics["kl"]) == pytest.approx(z0, abs=1e-4)
    plain.assert_close(metrics["loss"], expected)
    plain.assert_close([weight.grad for weight in policy.parameters()], plain.adapter_gradients(adapted))


def skewed(folder):
    """Nine thumbs up to each thumb down. An answer's first token tells which it has."""
    tiny.write_examples(
        folder, [Example([5 + n % 7, 6], [[20 + (n % 10 > 0), 7 + n % 3]], labels=(n % 10 > 0,)) for n in range(40)]
    )
    return Examples(folder)


def test_the_reference_point_is_positive_once_the_policy_favours_answers_whatever_their_prompt(llama, tmp_path):
    policy, data = Policy.new(Backbone(llama, "float32"), LoraConfig(), 0), skewed(tmp_path / "thumbs")
    config = KtoConfig(max_steps=8, batch_size=40, learning_rate=1e-2)
    metrics, history = kto.train_kto(policy, data, data, config, 0)
    assert (history.steps[0]["loss"], history.steps[0]["kl"]) == pytest.approx((0.5, 0), abs=1e-4)
    assert history.steps[-1]["kl"] > 0 and history.steps[-1]["loss"] < 0.5
    assert (metrics["accuracy"], metrics["held_out_pairs"], metrics["thumbs"]) == (1, 4, 320)


@pytest.mark.parametrize(("weights", "mean"), [((2, 3), 0.9 * 2 + 0.1 * 3), ((None, 3), 0.9 + 0.1 * 3)])
def test_given_weights_replace_the_balanced_ones(llama, tmp_path, weights, mean):
    policy, data = Policy.new(Backbone(llama, "float32"), LoraConfig(), 0), skewed(tmp_path / "thumbs")
    assert data.class_weights() == pytest.approx((1 / 1.8, 5))
    config = KtoConfig(max_steps=1, batch_size=40, desirable_weight=weights[0], undesirable_weight=weights[1])
    _, history = kto.train_kto(policy, data, data, config, 0)
    assert history.steps[0]["loss"] == pytest.approx(0.5 * mean, abs=1e-4)


def test_another_prompts_answer_is_cut_to_the_context(random_models):
    backbone = Backbone(random_models["gpt2"], "float32")
    long = [5] * (backbone.context_length - 2)
    examples = [Example(long, [[6, 7]], labels=(True,)), Example([6, 7], [long], labels=(False,))]
    assert kto.estimate_kl(Policy.new(backbone, LoraConfig(), 0), examples) == pytest.approx(0, abs=1e-3)


def test_the_judge_learns_from_thumbs_however_few_are_down(llama, tmp_path):
    scorer, data = Scorer.new(Backbone(llama, "float32"), LoraConfig(), 0), skewed(tmp_path / "thumbs")
    metrics, history = train_reward(scorer, data, data, FitConfig(max_steps=25, batch_size=40, learning_rate=1e-2), 0)
    assert history.steps[0]["loss"] == pytest.approx(0.693, abs=0.05) and history.steps[-1]["loss"] < 0.5
    assert (metrics["accuracy"], metrics["held_out_questions"], metrics["thumbs"]) == (1, 4, 1000)


def test_a_judge_that_reads_only_the_prompt_is_no_better_than_chance(llama, tmp_path):
    """The prompt decides the thumb, and the answers are noise. Twelve prompts of each kind are twelve trials."""
    rng = random.Random(0)
    examples = [
        Example([20 + n % 2, 30 + n % 24], [[rng.randrange(40, 90), 7]], labels=(n % 2 == 0,)) for n in range(480)
    ]
    tiny.write_examples(tmp_path / "train", examples[:240])
    tiny.write_examples(tmp_path / "held-out", examples[240:])
    scorer, config = (
        Scorer.new(Backbone(llama, "float32"), LoraConfig(), 0),
        FitConfig(max_steps=30, learning_rate=1e-2),
    )
    metrics, history = train_reward(scorer, Examples(tmp_path / "train"), Examples(tmp_path / "held-out"), config, 0)
    assert history.steps[-1]["loss"] < 0.3
    assert metrics["accuracy"] < 0.65 and (metrics["held_out_pairs"], metrics["held_out_questions"]) == (120, 12)
