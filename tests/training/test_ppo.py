import copy
from dataclasses import replace

import pytest
import torch

from packtrain.config.sections import LoraConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.data.tokenize.chat_template import Template
from packtrain.errors import Failure
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Scorer
from packtrain.training import losses
from packtrain.training.methods.ppo import Learner, train_ppo
from packtrain.training.methods.rollouts import PpoModels, roll_out
from packtrain.types import ask
from tests import plain, tiny

PROMPTS = [ask(f"My {thing} runs slowly.") for thing in ("phone", "new laptop", "old watch", "router")]
SETTINGS = PpoConfig(max_new_tokens=12, max_steps=2, batch_size=4, learning_rate=1e-3, kl=0.3)


@pytest.fixture
def reward_folder(fluent_model, tmp_path):
    tiny.disturb(Scorer.new(Backbone(fluent_model, "float32"), LoraConfig(), 0)).save(tmp_path / "reward")
    return tmp_path / "reward"


@pytest.fixture
def make_models(fluent_model, reward_folder):
    def make(precision="float32"):
        template = Template.load(fluent_model, "plain")
        return PpoModels.on(Backbone(fluent_model, precision), template, reward_folder, LoraConfig(), 0)

    return make


def values_of(models, rollout):
    return models.value.backbone.map_batches(models.value.values, rollout.examples).detach()


def plain_descent(weights, loss):
    optimizer = torch.optim.Adam(weights, lr=SETTINGS.learning_rate)
    for _ in range(SETTINGS.epochs):
        loss().mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return weights


def flat(role):
    return torch.cat([weight.detach().flatten() for weight in role.parameters()])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_before_the_first_update_kl_is_zero_and_the_ratio_is_one(make_models, precision, monkeypatch):
    models, ratios, policy_loss = make_models(precision), [], losses.policy_loss
    monkeypatch.setattr(
        losses, "policy_loss", lambda *parts: (ratios.append(parts[0] - parts[1]), policy_loss(*parts))[1]
    )
    rollout = roll_out(models, PROMPTS, SETTINGS, [0])
    assert Learner(models, SETTINGS).update(rollout)["kl"] == 0
    first_epoch, second_epoch = torch.cat(ratios).exp().chunk(2)
    assert (first_epoch == 1).all() and (second_epoch != 1).any()
    rounding = 1e-4 if precision == "float32" else 0.1
    assert (rollout.logprobs - rollout.ref_logprobs).abs().max() < rounding


def test_one_backbone_gives_what_four_separate_models_do(make_models, fluent_model, reward_folder, tmp_path):
    models = make_models()
    tiny.disturb(models.policy, 1).save(tmp_path / "policy")
    tiny.disturb(models.value, 2).save(tmp_path / "value")
    rollout = roll_out(models, PROMPTS, replace(SETTINGS, unfinished_penalty=0), [0])
    examples, sequences = rollout.examples, plain.sequences(rollout.examples)
    policy, value, scorer = (plain.load(fluent_model, tmp_path / name) for name in ("policy", "value", "reward"))
    sampled = plain.all_logprobs(policy, examples, 0.7)
    plain.assert_close(rollout.logprobs, sampled)
    plain.assert_close(rollout.ref_logprobs, plain.all_logprobs(plain.load(fluent_model), examples, 0.7))
    values = [plain.head_outputs(value, tmp_path / "value", p + a)[len(p) - 1 : -1] for p, a in sequences]
    plain.assert_close(values_of(models, rollout), torch.cat(values))
    as_text = [p + models.template.answer_ids(models.template.decode(a)) for p, a in sequences]
    scores = [plain.head_outputs(scorer, reward_folder, ids)[-1] for ids in as_text]
    plain.assert_close(rollout.scores, torch.stack(scores))


@pytest.mark.parametrize("budget", [1, 1000])
def test_an_update_equals_plain_ppo_however_the_batch_is_cut(make_models, fluent_model, tmp_path, budget):
    models = make_models()
    models.policy.backbone.token_budget.micro_batch = budget
    tiny.disturb(models.policy).save(tmp_path / "policy")
    rollout = roll_out(models, PROMPTS, SETTINGS, [0])
    policy, critic = (plain.load(fluent_model, tmp_path / name) for name in ("policy", "reward"))
    head, examples = copy.deepcopy(models.value.head).cpu(), rollout.examples

    def values():
        sequences = plain.sequences(examples)
        return torch.cat([head(plain.hidden(critic, p + a))[len(p) - 1 : -1, 0] for p, a in sequences])

    def policy_loss():
        current = plain.all_logprobs(policy, examples, SETTINGS.temperature)
        return losses.policy_loss(current, rollout.logprobs.cpu(), losses.whiten(advantages))

    earlier = values().detach()
    kl = rollout.logprobs - rollout.ref_logprobs
    rewards = losses.token_rewards(rollout.scores, kl, rollout.lengths, SETTINGS.kl).cpu()
    advantages = losses.estimate_advantages(rewards, earlier, rollout.lengths.cpu())
    plain.assert_close(Learner(models, SETTINGS).update(rollout)["kl"], kl.sum() / len(PROMPTS))
    plain.assert_close(models.policy.parameters(), plain_descent(plain.adapter_weights(policy), policy_loss))
    weights = [*plain.adapter_weights(critic), *head.parameters()]
    plain_descent(weights, lambda: losses.value_loss(values(), earlier, earlier + advantages))
    plain.assert_close(models.value.parameters(), weights)


def test_value_starts_as_the_reward_model_which_like_the_reference_never_moves(make_models):
    models = make_models()
    assert torch.equal(flat(models.value), flat(models.reward.scorer))
    rollout, reward = roll_out(models, PROMPTS, SETTINGS, [0]), flat(models.reward.scorer)
    row = models.reference.backbone.pack(rollout.examples)[0]
    reference = models.reference.logprobs(row)
    Learner(models, SETTINGS).update(rollout)
    assert not torch.equal(flat(models.value), reward)
    assert torch.equal(flat(models.reward.scorer), reward)
    assert torch.equal(models.reference.logprobs(row), reference)


def test_an_unfinished_answer_is_scored_as_it_stands_less_the_penalty(make_models):
    models, settings = make_models(), replace(SETTINGS, max_new_tokens=12)
    free, fined = (roll_out(models, PROMPTS * 6, replace(settings, unfinished_penalty=fine), [0]) for fine in (0, 2))
    assert 0 < free.finished.sum() < 24
    plain.assert_close(free.scores - fined.scores, 2.0 * ~free.finished)


@pytest.mark.parametrize(("max_new_tokens", "warned"), [(2, True), (40, False)])
def test_warns_when_most_answers_do_not_end(make_models, capsys, max_new_tokens, warned):
    train_ppo(make_models(), PROMPTS, replace(SETTINGS, max_new_tokens=max_new_tokens), seed=0)
    assert ("do not end" in capsys.readouterr().err) == warned


def test_kl_target_steers_the_coefficient(make_models):
    models = make_models()
    learner = Learner(models, replace(SETTINGS, kl_target=6))
    learner.update(roll_out(models, PROMPTS, SETTINGS, [0]))
    assert learner.kl_coefficient == pytest.approx(0.3 * (1 - 0.2 * 4 / 10_000))


def test_a_reward_that_is_not_finite_stops_training(make_models):
    models = make_models()
    models.reward.scorer.head.bias.data.fill_(float("inf"))
    with pytest.raises(Failure, match="not finite"):
        train_ppo(models, PROMPTS, SETTINGS, seed=0)
