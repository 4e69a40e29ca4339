import pytest

from packtrain.data.records import Dropped, Question, split_key
from packtrain.data.splits import default_uses, split_questions
from packtrain.examples import ask

ALL = ("sft", "reward", "judge", "ppo", "evaluate")
RANKED = default_uses(has_pairs=True)


def questions(numbers, paired=True):
    pairs = {("good", "bad"): None} if paired else {}
    return [Question(ask(f"Q{n}"), split_key(f"Q{n}"), {"good": None}, pairs, {"good": None}) for n in numbers]


def split(sources, stages=ALL):
    dropped = Dropped()
    splits = split_questions({frozenset(uses): items for uses, items in sources.items()}, stages, dropped)
    return {str(name): {item.prompt for item in items} for name, items in splits.items()}, +dropped


def test_shares_of_a_ranked_source():
    splits, dropped = split({RANKED: questions(range(60_000))})
    shares = {name: len(prompts) / 60_000 for name, prompts in splits.items()}
    expected = {"sft": 0.45, "reward": 0.3375, "judge": 0.1125, "ppo": 0.9}
    expected |= {f"{stage}-held-out": 0.1 for stage in ("sft", "reward", "judge", "evaluate")}
    assert shares == pytest.approx(expected, abs=0.006)
    assert not dropped


def test_the_judge_the_reward_model_and_the_test_set_share_no_question():
    splits, _ = split({RANKED: questions(range(1000))})
    assert len(splits["sft"]) + len(splits["reward"]) + len(splits["judge"]) == len(splits["ppo"])
    assert splits["sft"] | splits["reward"] | splits["judge"] == splits["ppo"]
    assert splits["ppo"].isdisjoint(splits["evaluate-held-out"])


def test_a_question_stays_put_when_data_is_added():
    before, after = (split({RANKED: questions(numbers)})[0] for numbers in (range(300), range(900, -1, -1)))
    assert all(prompts <= after[name] for name, prompts in before.items())


def test_the_split_is_the_same_in_every_release():
    # Found with sha256sum: these hashes lie in the lowest tenth. Changing the hash would train on old test sets.
    held_out = split({RANKED: questions(range(30))})[0]["evaluate-held-out"]
    assert held_out == {ask(f"Q{number}") for number in (7, 28)}


def test_only_stages_that_the_pipeline_has_get_a_share():
    source = {RANKED: questions(range(300))}
    full, untrained_judge, sft_only = (split(source, stages)[0] for stages in (ALL, set(ALL) - {"judge"}, ["sft"]))
    assert untrained_judge["reward"] == full["reward"] | full["judge"]
    assert sft_only == {"sft": full["ppo"], "sft-held-out": full["sft-held-out"]}


def test_a_question_without_pairs_goes_to_sft():
    splits, _ = split({RANKED: questions(range(100), paired=False)})
    assert splits["sft"] == splits["ppo"] and "reward" not in splits


def test_a_source_for_the_judge_is_kept_from_the_reward_model():
    splits, _ = split({("reward",): questions(range(200)), ("judge",): questions(range(150, 250))})
    assert splits["reward"] | splits["reward-held-out"] == {item.prompt for item in questions(range(150))}
    assert splits["judge"] | splits["judge-held-out"] == {item.prompt for item in questions(range(150, 250))}


def test_a_test_set_is_used_whole_and_never_trained_on():
    splits, dropped = split({RANKED: questions(range(200)), ("evaluate",): questions(range(180, 230))})
    tested = splits.pop("evaluate-held-out")
    assert tested == {item.prompt for item in questions(range(180, 230))}
    assert all(prompts.isdisjoint(tested) for prompts in splits.values())
    assert dropped == {"question that is also in the test set": 20}


def test_a_question_that_feeds_nothing_is_counted():
    assert split({("reward",): questions(range(5), paired=False)}) == (
        {},
        {"question that no stage can use": 5},
    )
