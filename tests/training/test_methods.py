"""DPO, distillation and group advantages, against plain transformers."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import kl_div, logsigmoid

from packtrain.config.sections import LoraConfig, SamplingConfig
from packtrain.config.specs.dpo import DpoConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.data.dataset import Examples
from packtrain.data.tokenize.chat_template import Template
from packtrain.distributed import hardware
from packtrain.errors import BadInput
from packtrain.models.backbone import Backbone
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.export.drop_layers import drop_layers
from packtrain.models.generation.generate import generate
from packtrain.models.heads import FullFinetunePolicy, Policy
from packtrain.models.hf.families import kept_layers
from packtrain.models.hf.loading import linear_layers
from packtrain.models.ops import logprobs
from packtrain.training.gradients import backpropagate
from packtrain.training.methods import dpo
from packtrain.training.methods.distill import divergences
from packtrain.training.methods.dpo import train_dpo
from packtrain.training.methods.implicit_rewards import ImplicitRewards
from packtrain.training.methods.ppo_update import Learner
from packtrain.training.methods.rollouts import PpoModels, roll_out, sampled_logprobs
from packtrain.types import Example, ask
from tests import plain, tiny


def disturbed(model, folder):
    policy = tiny.disturb(Policy.new(Backbone(model, "float32"), LoraConfig(rank=2), 0))
    policy.save(folder)
    return policy, plain.load(model, folder)


def counting_tokens(backbone, monkeypatch):
    """Those that each adapter computes, other than in decoding."""
    counts, read = {}, backbone.hidden_states

    def counted(adapter, row, *rest):
        counts[adapter] = counts.get(adapter, 0) + len(row.input_ids)
        return read(adapter, row, *rest)

    monkeypatch.setattr(backbone, "hidden_states", counted)
    return counts


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_dpos_loss_and_gradient_equal_the_plain_ones(family, random_models, tmp_path):
    (policy, adapted), reference = disturbed(random_models[family], tmp_path), plain.load(random_models[family])
    policy.backbone.token_budget.micro_batch = 12  # so that questions are divided too
    batch = tiny.random_examples(5, answers=(2, 6), with_pairs=True)

    def ratio(prompt, answer):
        return (plain.logprobs(adapted, prompt, answer) - plain.logprobs(reference, prompt, answer)).sum()

    margins = [ratio(it.prompt, it.answers[a]) - ratio(it.prompt, it.answers[b]) for it in batch for a, b in it.pairs]
    expected = -logsigmoid(0.3 * torch.stack(margins)).mean()
    expected.backward()
    rewards = ImplicitRewards(policy, 0.3)
    rewards.cache_reference(batch)
    plain.assert_close(dpo.backward(rewards, batch).metrics["loss"], expected)
    plain.assert_close([weight.grad for weight in policy.parameters()], plain.adapter_gradients(adapted))


def test_full_dpos_gradient_is_the_plain_one_against_a_reference_that_stays_put(llama):
    policy = FullFinetunePolicy(Backbone(llama, "float32", frozen=False), frozen_copy=Backbone(llama, "float32"))
    moved, reference = tiny.disturb(plain.load(llama)), plain.load(llama)
    tiny.disturb(policy)
    batch = tiny.random_examples(3, answers=(2, 2), with_pairs=True)
    ratios = [(plain.logprobs(moved, *it) - plain.logprobs(reference, *it)).sum() for it in plain.sequences(batch)]
    (-logsigmoid(0.1 * (torch.stack(ratios[::2]) - torch.stack(ratios[1::2]))).mean()).backward()
    rewards = ImplicitRewards(policy, 0.1)
    rewards.cache_reference(batch)
    dpo.backward(rewards, batch)
    plain.assert_close([weight.grad for weight in policy.parameters()], [weight.grad for weight in moved.parameters()])


def test_dpos_reference_reads_each_answer_once_however_many_epochs(llama, tmp_path, monkeypatch):
    examples = tiny.random_examples(6, answers=(2, 2), with_pairs=True)
    tiny.write_examples(tmp_path / "pairs", examples)
    policy, data = Policy.new(Backbone(llama, "float32"), LoraConfig(), 0), Examples(tmp_path / "pairs")
    counts = counting_tokens(policy.backbone, monkeypatch)
    metrics, history = train_dpo(policy, data, data, DpoConfig(epochs=3, batch_size=2, learning_rate=1e-2), 0)
    assert counts[None] == sum(example.tokens for example in examples) == counts["policy"] / 4
    assert history.steps[0]["loss"] == pytest.approx(0.693147, abs=1e-4) and metrics["accuracy"] == 1


def test_in_one_epoch_dpos_reference_rereads_neither_a_divided_question_nor_validation(llama, tmp_path, monkeypatch):
    """Each question's three pairs lie across two batches."""
    answers = [[[7, 8 + n], [9], [10, 11, 12]] for n in range(5)]
    examples = [Example([5 + n, 6], each, [(0, 1), (0, 2), (1, 2)]) for n, each in enumerate(answers)]
    tiny.write_examples(tmp_path / "pairs", examples)
    data, settings = Examples(tmp_path / "pairs"), DpoConfig(epochs=1, batch_size=2, learning_rate=1e-2, validation=3)
    backbone, kept, read, cache = Backbone(llama, "float32"), [], [], ImplicitRewards.cache_reference
    policy = Policy.new(backbone, LoraConfig(), 0)
    start = [weight.detach().clone() for weight in policy.parameters()]
    hidden_states = backbone.hidden_states

    def reading(adapter, batch, *rest):
        if adapter is None:
            read.extend(plain.sequences(batch.examples))
        return hidden_states(adapter, batch, *rest)

    def train(before_caching):
        monkeypatch.setattr(
            ImplicitRewards, "cache_reference", lambda *given: (before_caching(given[0]), cache(*given))
        )
        return train_dpo(policy, data, data, settings, 0)[1].steps

    monkeypatch.setattr(backbone, "hidden_states", reading)
    steps = train(lambda rewards: kept.append((len(rewards.ref_logprobs), len(read))))
    assert sum("validation_loss" in step for step in steps) > 1
    before_held_out = read[: kept[-1][1]]
    assert sorted(before_held_out) == sorted(plain.sequences(examples))
    assert max(count for count, _ in kept) <= 3 + 4  # validation's answers and one batch's

    for weight, first in zip(policy.parameters(), start, strict=True):
        weight.data.copy_(first)
    uncached = train(lambda rewards: rewards.ref_logprobs.clear())
    assert [step["loss"] for step in steps] == pytest.approx([step["loss"] for step in uncached], abs=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_distillation_in_chunks_equals_the_plain_kl(family, random_models, llama, monkeypatch):
    monkeypatch.setattr(logprobs, "CPU_CHUNK_TOKENS", 5)
    student = FullFinetunePolicy(Backbone(random_models[family], "float32", frozen=False))
    teacher, examples = Policy(Backbone(llama, "float32")), tiny.random_examples(4)
    models = plain.load(random_models[family]), plain.load(llama)
    ours, theirs = (
        torch.cat([model(torch.tensor([p + a])).logits[0, len(p) - 1 : -1] for p, a in plain.sequences(examples)])
        for model in models
    )
    expected = 4 * kl_div((ours / 2).log_softmax(1), (theirs / 2).softmax(1).detach(), reduction="batchmean")
    expected.backward()
    found = backpropagate(student, examples, lambda row: divergences(student, teacher, 2, row), len(ours))
    plain.assert_close(found, expected)
    plain.assert_close([weight.grad for weight in student.parameters()], [w.grad for w in models[0].parameters()])


@pytest.mark.parametrize(("family", "stack"), [("gpt2", "h"), ("qwen2", "layers"), ("gpt_neox", "layers")])
def test_a_cut_model_is_the_whole_one_with_its_other_layers_passed_over(family, stack, tmp_path):
    folder = tiny.save_model(family, tmp_path / "whole", num_hidden_layers=4, max_window_layers=2)
    whole, cut = plain.load(folder), plain.load(drop_layers(folder, [0, 3], tmp_path / "cut"))
    for index in (1, 2):
        getattr(whole.base_model, stack)[index].register_forward_hook(lambda _layer, inputs, _output: inputs[0])
    examples = tiny.random_examples(4)
    assert len(getattr(cut.base_model, stack)) == 2
    plain.assert_close(plain.all_logprobs(cut, examples), plain.all_logprobs(whole, examples))


def test_a_count_of_layers_is_spread_from_the_first_to_the_last():
    config = {"model_type": "gpt2", "n_layer": 12}
    assert (kept_layers(config, 6), kept_layers(config, 1)) == ([0, 2, 4, 7, 9, 11], [0])
    for wrong in (0, 13, [], [3, 1], [1, 1], [12], [-1]):
        with pytest.raises(BadInput, match="has 12 layers"):
            kept_layers(config, wrong)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_teacher_in_fp8_is_near_the_plain_one(family, tmp_path, monkeypatch):
    folder, examples = tiny.save_model(family, tmp_path, initializer_range=0.05), tiny.random_examples(8)
    with pytest.raises(BadInput, match=r"compute capability 8\.9"):
        Backbone(folder, "float32", "fp8")
    monkeypatch.setattr(hardware, "has_fp8", lambda: True)  # the CPU has the same product, slowly
    exact, rounded = (Policy(Backbone(folder, "float32", kind)) for kind in (None, "fp8"))
    expected, found = (policy.backbone.map_batches(policy.hidden_states, examples) for policy in (exact, rounded))
    assert 0.005 < plain.distance([found], [expected]) < 0.1
    widest = max(linear_layers(rounded.backbone.model).values(), key=lambda layer: layer.weight.numel())
    assert widest.weight.dtype == torch.float8_e4m3fn


def test_a_groups_update_equals_plain_rloo_and_each_prompt_is_computed_once(llama, tmp_path, monkeypatch):
    settings = PpoConfig(
        max_new_tokens=6, epochs=1, minibatches=1, kl=0, advantage="group", group_size=3, unfinished_penalty=0
    )
    prompts, backbone = [ask("Why?"), ask("My phone runs slowly.")], Backbone(llama, "float32")

    def reward(asked, answers):
        assert asked == [prompts[0]] * 3 + [prompts[1]] * 3
        return torch.tensor([1.0, 0, 0, 5, 5, 2])

    models = PpoModels.on(backbone, Template.load(llama), reward, LoraConfig(rank=2), 0, has_critic=False)
    tiny.disturb(models.policy).save(tmp_path)
    counts = counting_tokens(backbone, monkeypatch)
    rollout = roll_out(models, prompts, settings, [0])
    assert counts["policy"] == sum(len(example.prompt) for example in rollout.examples)
    assert len({tuple(answer) for _, answer in plain.sequences(rollout.examples)}) == 6

    adapted, learner, gradients = plain.load(llama, tmp_path), Learner(models, settings), []
    (optimizer,) = learner.state.optimizers
    monkeypatch.setattr(optimizer, "step", lambda _: gradients.extend(w.grad for w in models.policy.parameters()))
    learner.update(rollout)
    advantages = torch.tensor([1, -0.5, -0.5, 1.5, 1.5, -3]).repeat_interleave(rollout.lengths)
    chances = plain.all_logprobs(adapted, rollout.examples, settings.sampling.temperature)
    (-chances * advantages / advantages.square().mean().sqrt()).mean().backward()
    plain.assert_close(gradients, plain.adapter_gradients(adapted))


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_groups_equal_answers_are_computed_once_and_each_keeps_its_gradient(
    family, random_models, tmp_path, monkeypatch
):
    policy, adapted = disturbed(random_models[family], tmp_path)
    groups = [Example([5, 6], [[7, 8], [7], [7, 8], [7, 8]]), Example([6], [[9], [7, 8], [9], [8, 7]])]
    weights = torch.arange(13.0) - 4
    counts = counting_tokens(policy.backbone, monkeypatch)
    found = sampled_logprobs(policy, 0.7, PackedBatch(groups, policy.backbone.device)).cpu()
    expected = plain.all_logprobs(adapted, groups, 0.7)
    assert counts == {"policy": (2 + 3) + (1 + 5)}
    plain.assert_close(found, expected)
    (weights @ (found + expected)).backward()
    plain.assert_close([weight.grad for weight in policy.parameters()], plain.adapter_gradients(adapted))


def test_the_reference_and_the_update_both_read_a_groups_equal_answers_once(llama, monkeypatch):
    settings = PpoConfig(max_new_tokens=3, temperature=1e-4, epochs=1, minibatches=1, advantage="group", group_size=3)
    backbone, template = Backbone(llama, "float32"), Template.load(llama)
    models = PpoModels.on(backbone, template, lambda *_: torch.arange(3.0), LoraConfig(rank=2), 0, has_critic=False)
    counts = counting_tokens(backbone, monkeypatch)
    rollout = roll_out(models, [ask("Why?")], settings, [0])
    Learner(models, settings).update(rollout)
    ((prompt, answer), *others) = plain.sequences(rollout.examples)
    assert others == [(prompt, answer)] * 2
    assert counts == {None: len(prompt + answer), "policy": len(prompt) + len(prompt + answer)}


def test_copies_and_limits_do_not_depend_on_the_batch(causal_model):
    policy, prompts = Policy(Backbone(causal_model, "float32")), [each.prompt for each in tiny.random_examples(9)]
    settings = SamplingConfig(max_new_tokens=6, min_new_tokens=3)

    def drawn(settings, **options):
        return [sample.ids for sample in generate(policy, prompts, settings, [], [0], **options)]

    answers = drawn(settings, num_samples=3, batch_size=1000)
    assert answers == drawn(settings, num_samples=3, batch_size=1) == drawn(settings, num_samples=3, batch_size=7)
    lengths = [len(ids) for ids in answers]
    assert lengths[::3] == lengths[1::3] and {3, 6} <= set(lengths) <= {3, 4, 5, 6} and answers[::3] != answers[1::3]
    unlimited = drawn(replace(settings, min_new_tokens=None))
    assert answers[::3] == [ids[:length] for ids, length in zip(unlimited, lengths[::3], strict=True)]
