import pytest
import torch

from packtrain.config.sections import FitConfig, LoraConfig
from packtrain.data.dataset import Examples
from packtrain.errors import Failure
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.models.ops import attention_cpu
from packtrain.training.methods import sft
from packtrain.types import Example
from tests import plain, tiny


def new_policy(folder, precision="float32"):
    return Policy.new(Backbone(folder, precision), LoraConfig(), 0)


@pytest.fixture
def shard(tmp_path):
    tiny.write_examples(tmp_path / "shard", tiny.random_examples(10, answers=(1, 1)))
    return Examples(tmp_path / "shard")


@pytest.mark.parametrize("budget", [1, 40, 1000])
def test_loss_and_gradient_are_the_whole_batchs_mean_however_it_is_cut(any_model, tmp_path, budget, monkeypatch):
    monkeypatch.setattr(attention_cpu, "BLOCK_TOKENS", 4)
    backbone, batch = Backbone(any_model, "float32"), tiny.random_examples(5, answers=(1, 6))
    targets = [name for name in backbone.adapters.layers if name not in ("out_proj", "dt_proj")]  # not Mamba's to adapt
    policy = tiny.disturb(Policy.new(backbone, LoraConfig(targets=targets), 0))
    policy.backbone.token_budget.micro_batch = budget
    policy.save(tmp_path)
    model = plain.load(any_model, tmp_path)
    expected = -plain.all_logprobs(model, batch).mean()
    expected.backward()
    assert float(sft.backward(policy, batch).metrics["loss"]) == pytest.approx(expected.item(), abs=1e-4)
    plain.assert_close([weight.grad for weight in policy.parameters()], plain.adapter_gradients(model))


def test_a_conversation_as_one_example_has_the_loss_of_its_turns(causal_model):
    apart = [Example([1, 2], [[3, 4]]), Example([1, 2, 3, 4, 5], [[6]]), Example([1, 2, 3, 4, 5, 6, 7, 8], [[9, 10]])]
    whole = apart[0].continued_by(apart[1]).continued_by(apart[2])
    expected = -plain.all_logprobs(plain.load(causal_model), apart * 2).mean().item()
    outcome = sft.backward(new_policy(causal_model), [whole, whole])
    assert (outcome.work, float(outcome.metrics["loss"])) == (20, pytest.approx(expected, abs=1e-4))


def test_part_of_an_epoch(llama, shard):
    metrics, _ = sft.train_sft(new_policy(llama), shard, shard, FitConfig(epochs=0.3, batch_size=1), seed=0)
    assert (metrics["steps"], metrics["epochs"]) == (3, 0.3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_lowers_the_loss_and_counts_real_tokens(llama, shard, precision):
    policy, settings = new_policy(llama, precision), FitConfig(epochs=4, batch_size=4, learning_rate=1e-2)
    metrics, _ = sft.train_sft(policy, shard, shard, settings, seed=0)
    assert metrics["loss_after"] < metrics["loss_before"] - 1
    assert (metrics["steps"], metrics["epochs"]) == (4 * 3, 4)
    assert metrics["tokens"] == 4 * sum(shard[index].tokens for index in range(10))
    assert {weight.dtype for weight in policy.parameters()} == {torch.float32}


def test_max_steps_overrides_epochs_and_a_seed_repeats_exactly(llama, shard):
    def weights(seed):
        policy = new_policy(llama)
        metrics, _ = sft.train_sft(policy, shard, shard, FitConfig(epochs=1, max_steps=7, batch_size=4), seed)
        assert (metrics["steps"], metrics["epochs"]) == (7, 2.4)  # batches of 4, 4 and 2, twice, and one of 4
        return torch.cat([weight.flatten() for weight in policy.parameters()])

    assert torch.equal(weights(0), weights(0))
    assert not torch.equal(weights(0), weights(1))


def test_a_loss_that_is_not_finite_stops_training(llama, shard):
    with pytest.raises(Failure, match="not finite"):
        sft.train_sft(new_policy(llama), shard, shard, FitConfig(batch_size=2, learning_rate=1e30), seed=0)
