"""Real ranks, with gloo, against one process."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from packtrain.distributed.partition import partition
from packtrain.models.hf.loading import load_meta_model
from packtrain.training.hooks import Hooks
from tests import plain, tiny
from tests.rank_group import RankGroup
from tests.training import stages

BOTH_WAYS = pytest.mark.parametrize("shard", ["never", "always"])


@pytest.fixture(scope="module")
def two():
    with RankGroup(2) as group:
        yield group


def distance(found, expected):
    return plain.distance(*([torch.tensor(weight) for weight in side] for side in (found, expected)))


def assert_same_training(found, expected):
    assert distance(found[0], expected[0]) < 1e-4
    assert found[1] == [pytest.approx(figures, rel=1e-3, abs=1e-4) for figures in expected[1]]


@pytest.mark.parametrize("stage", ["sft", "full", "reward", "ppo", "group", "dpo", "kto", "distill"])
@BOTH_WAYS
def test_two_ranks_train_as_one_does(two, stage, shard, llama, tmp_path):
    stages.prepare(stage, llama, tmp_path)
    first, second = two.run(stages.train, stage, llama, tmp_path, Hooks(), 8, shard=shard)
    assert first == second
    assert_same_training(first, stages.train(stage, llama, tmp_path))


@pytest.mark.parametrize(("stage", "family"), [("sft", "llama"), ("sft", "gpt2"), ("ppo", "llama")])
def test_untrained_tokens_are_trained_sharded_and_resume_on_one_rank(two, stage, family, random_models, tmp_path):
    model = tiny.forget(random_models[family], tmp_path / "model")
    stages.prepare(stage, model, tmp_path)
    expected = stages.train(stage, model, tmp_path)
    assert any(torch.tensor(weight).shape == (4, 48) for weight in expected[0])
    hooks = Hooks(stages.CheckpointStore(tmp_path), 3)
    first, second = two.run(stages.train, stage, model, tmp_path, hooks, 8, shard="always")
    assert first == second
    assert_same_training(first, expected)
    assert_same_training(stages.train(stage, model, tmp_path, Hooks(stages.CheckpointStore(tmp_path, 3), 99)), expected)


@pytest.mark.parametrize("stage", ["sft", "full", "ppo"])
@BOTH_WAYS
def test_a_checkpoint_resumes_on_another_number_of_ranks(two, stage, shard, llama, tmp_path):
    stages.prepare(stage, llama, tmp_path)
    expected = stages.train(stage, llama, tmp_path, Hooks(stages.CheckpointStore(tmp_path), 3))
    for found in two.run(
        stages.train, stage, llama, tmp_path, Hooks(stages.CheckpointStore(tmp_path, 3), 99), shard=shard
    ):
        assert_same_training(found, expected)
    (theirs := tmp_path / "theirs").mkdir()
    two.run(stages.train, stage, llama, tmp_path, Hooks(stages.CheckpointStore(theirs), 3), shard=shard)
    logged = []
    hooks = Hooks(stages.CheckpointStore(theirs, 3), 99, lambda _figures, step: logged.append(step))
    assert_same_training(stages.train(stage, llama, tmp_path, hooks), expected)
    assert logged == [4, 5, 6, 7]


@pytest.mark.parametrize("family", ["gpt2", "mistral", "gpt_neox", "mixtral"])
@pytest.mark.parametrize("frozen", [True, False])
def test_sharded_gradients_equal_plain_ones_with_uneven_micro_batches_and_activation_checkpointing(
    two, family, frozen, random_models
):
    model, examples = random_models[family], tiny.random_examples(7)
    found, _ = two.run(stages.gradients, model, examples, "float32", frozen, True, shard="always")
    assert distance(found, stages.gradients(model, examples, "float32", frozen)) < 1e-4


@pytest.mark.parametrize("frozen", [True, False])
def test_sharded_gradients_in_bfloat16(two, frozen, llama):
    examples = tiny.random_examples(7)
    found, _ = two.run(stages.gradients, llama, examples, "bfloat16", frozen, shard="always")
    assert 1e-4 < distance(found, stages.gradients(llama, examples, "float32", frozen)) < 0.1


@pytest.mark.parametrize(
    ("family", "shard"), [("llama", "never"), ("llama", "always"), ("t5", "never"), ("rwkv", "never")]
)
@pytest.mark.parametrize("count", [1, 9])
def test_answers_do_not_depend_on_the_ranks(two, family, shard, count, random_models):
    prompts = [example.prompt for example in tiny.random_examples(count)]
    expected = stages.answers(random_models[family], prompts)
    assert two.run(stages.answers, random_models[family], prompts, shard=shard) == [expected] * 2
    assert count == 1 or len(set(map(len, expected))) > 2


def test_a_model_is_sharded_only_if_it_does_not_fit(two, llama):
    size = 4 * load_meta_model(llama).num_parameters()
    assert two.run(stages.share_held, llama, 2 * size) == [1, 1]
    assert two.run(stages.share_held, llama, size) == [0.5, 0.5]
    assert two.run(stages.share_held, llama, 7 * size, False) == [0.5, 0.5]


def test_sharded_ranks_go_on_together_if_one_has_no_compiler(two, llama):
    expected = -plain.all_logprobs(plain.load(llama), tiny.random_examples(3)).mean().item()
    found = two.run(stages.paths_if_only_rank0_compiles, llama, shard="always")
    assert found == [({"HEAD", "PACKING", "LAYERS", "BLOCKS"}, pytest.approx(expected, abs=1e-4))] * 2


def test_a_path_that_is_wrong_on_one_sharded_rank_is_left_by_all(two, llama):
    found = two.run(stages.paths_if_rank1_gets_a_wrong_result, llama, shard="always")
    assert found == [{"HEAD", "PACKING", "BLOCKS"}] * 2


def test_each_node_has_a_copy_if_that_fits(llama, tmp_path):
    size = 4 * load_meta_model(llama).num_parameters()
    stages.prepare("full", llama, tmp_path)
    with RankGroup(4, on_a_node=2) as four:
        assert four.run(stages.share_held, llama, size) == [0.5] * 4
        assert four.run(stages.share_held, llama, size // 2) == [0.25] * 4
        found = four.run(
            stages.train, "full", llama, tmp_path, Hooks(stages.CheckpointStore(tmp_path), 3), shard="always"
        )
    assert_same_training(found[3], stages.train("full", llama, tmp_path))


def test_a_model_that_is_not_packed_is_not_sharded(two, random_models):
    with pytest.raises(RuntimeError, match=r"BadInput: .* cannot be sharded: set `quantization`"):
        two.run(stages.answers, random_models["gemma2"], [[1]], shard="always")


@given(st.lists(st.integers(1, 1000), max_size=40), st.integers(1, 9), st.booleans())
def test_partitions_hold_each_item_once_and_none_is_an_item_above_the_mean(weights, count, in_order):
    shares = partition(weights, count, in_order)
    indices = [index for share in shares for index in share]
    assert len(shares) == count and (indices if in_order else sorted(indices)) == list(range(len(weights)))
    assert all(sum(weights[at] for at in share) <= sum(weights) / count + max(weights, default=0) for share in shares)
