from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from packtrain.data.preparation import Packer
from packtrain.data.records import Dropped, Question
from packtrain.data.shards import Shard, read_prompts, read_text_pairs, write_prompts, write_shard
from packtrain.data.sources import find_files, read_questions
from packtrain.data.splits import Split
from packtrain.data.template import Template
from packtrain.examples import Turn, ask
from packtrain.training.reward import longer_wins
from tests import tiny


def units(examples):
    """What a batch counts: each pair, or each answer, with its prompt."""
    chosen = ((item, item.pairs or [[at] for at in range(len(item.answers))]) for item in examples)
    return Counter(str((item.prompt, [item.answers[at] for at in unit])) for item, each in chosen for unit in each)


@given(count=st.integers(1, 15), size=st.integers(1, 20), with_pairs=st.booleans())
def test_each_epoch_has_everything_once_in_full_batches(tmp_path_factory, count, size, with_pairs):
    examples, folder = (
        tiny.random_examples(count, count, (2, 6), with_pairs),
        tmp_path_factory.mktemp("s") / "s",
    )
    write_shard(folder, examples)
    shard, total = Shard(folder), units(examples).total()
    assert shard.size == total
    assert units(shard[index] for index in range(count)) == units(examples)
    sizes = [size] * (total // size) + [total % size] * bool(total % size)
    batches = shard.batches(size, seed=0)
    for _epoch in range(2):
        epoch = list(islice(batches, len(sizes)))
        assert [units(batch).total() for batch in epoch] == sizes
        assert units(example for batch in epoch for example in batch) == units(examples)


def test_epochs_are_shuffled_differently(tmp_path):
    write_shard(tmp_path / "shard", tiny.random_examples(20, answers=(1, 1)))
    first, second = islice(Shard(tmp_path / "shard").batches(20, seed=0), 2)
    assert first != second


def test_prompts_read_back(tmp_path):
    prompts = [ask('你好\n\u2028"é"'), (Turn("system", "Be kind."), Turn("user", "Why?"))]
    write_prompts(tmp_path / "ppo", prompts)
    assert read_prompts(tmp_path / "ppo") == prompts


def test_what_max_length_costs_is_counted_once(tmp_path):
    long = "phone " * 50
    pairs = dict.fromkeys([(long + "a", long + "b"), (long + "a", "Yes.")])
    no_room = (Turn("system", long), Turn("user", "Why?"))
    questions = [Question(ask(long), b"1", pairs=pairs), Question(no_room, b"2", pairs=pairs)]
    packer = Packer(Template(tiny.byte_tokenizer(), "plain"), 32)
    assert [packer.write(Split(stage, True), questions, tmp_path) for stage in ("reward", "judge")] == [1, 1]
    assert read_text_pairs(tmp_path / "judge-held-out", 9) == [(ask(long), long + "a", "Yes.")]
    assert packer.dropped == {
        "pair made identical by max_length": 1,
        "question with no room for an answer in max_length": 1,
    }
    assert packer.shortened == {"prompts": 1, "answers": 2}
    assert len(Shard(tmp_path / "reward-held-out")[0].answers) == 2


@pytest.mark.parametrize("max_length", [128, 1024])
def test_longer_wins_on_a_real_dump_does_not_depend_on_the_cut(assets, tmp_path, max_length):
    questions = read_questions(find_files(str(assets / "data/stackexchange/beer.Posts.xml")), Dropped())
    packer = Packer(Template(tiny.byte_tokenizer(), "plain"), max_length)
    pairs = packer.write(Split("reward", True), [item for item in questions if item.pairs], tmp_path)
    assert longer_wins(read_text_pairs(tmp_path / "reward-held-out", pairs)) == pytest.approx(0.65, abs=0.03)
