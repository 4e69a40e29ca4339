import math
import random

import pytest

from packtrain.evaluation.gate import decide
from packtrain.evaluation.metrics import Answer, Comparison, Side, required_sample_size, wilson
from packtrain.types import ask

COUNT = 200
GOOD_JUDGE = wilson(0.7, 200)


def answers(seed, words=(8, 16), finished=1.0, count=COUNT):
    rng = random.Random(seed)
    texts = [[f"w{rng.randrange(500)}" for _ in range(rng.randint(*words))] for _ in range(count)]
    return [Answer(" ".join(text), len(text), index < finished * count) for index, text in enumerate(texts)]


def comparison(new, old=None, lead=1.0, by_length=lambda tokens: 0.0, noise=0.3):
    """The judge adds `lead` to the candidate's scores."""
    rng, old = random.Random(0), old or answers("old", count=len(new))

    def side(items, bonus):
        return Side(items, [bonus + by_length(item.tokens) + rng.gauss(0, noise) for item in items])

    return Comparison([ask("Q")] * len(new), side(new, lead), side(old, 0))


def failed(compared, judge=GOOD_JUDGE):
    verdict = decide(compared, judge)
    names = [check.name for check in verdict.checks if not check.passed]
    assert verdict.passed == (not names)
    return names


@pytest.mark.parametrize(
    ("rate", "trials", "low", "high"),
    [(0.5, 100, 0.4038, 0.5962), (1.0, 10, 0.7225, 1.0), (0.2, 5, 0.0362, 0.6245)],
)
def test_wilson_interval_matches_the_tables(rate, trials, low, high):
    assert wilson(rate, trials) == pytest.approx((rate, low, high), abs=1e-4)


def test_a_tie_counts_half():
    new, old = answers(1, count=4), answers(2, count=4)
    compared = Comparison([ask("Q")] * 4, Side(new, [1, 1, 0, -1]), Side(old, [0, 0, 0, 0]))
    assert (compared.wins, compared.ties, compared.win_rate.value) == (2, 1, 0.625)


def test_repetition_and_variety():
    side = Side([Answer("a b c a b c", 6, True), Answer("A b c d", 4, True)], [0, 0])
    assert side.repetition == (1 / 4 + 0) / 2  # abc bca cab abc; abc bcd
    assert side.distinct_trigrams == 4 / 5
    assert side.repeated_words == (3 / 6 + 0) / 2
    assert Side([Answer("好好好好好好", 6, True)], [0]).repetition == 3 / 4


def test_a_better_model_passes():
    assert failed(comparison(answers(1))) == []


def test_the_lower_bound_must_be_above_one_half():
    def with_wins(wins):
        scores = [1.0] * wins + [-1.0] * (100 - wins)
        return Comparison([ask("Q")] * 100, Side(answers(1, count=100), scores), Side(answers(2, count=100), [0] * 100))

    assert (failed(with_wins(59)), failed(with_wins(60))) == (["Win rate"], [])
    close, worse = decide(with_wins(59), None), decide(with_wins(30), None)
    # By hand: ((1.96 * 0.5 + 0.8416 * sqrt(0.59 * 0.41)) / 0.09)^2 = 239.9
    assert "too few to tell" in close.reason and "About 240 prompts would show that it is better." in close.reason
    assert "About 240 prompts would show that it is worse." in decide(with_wins(41), None).reason
    assert "would show a lead of even one point" in decide(with_wins(50), None).reason
    assert "is worse" in worse.reason and "too few" not in worse.reason
    assert (close.prompts_needed, worse.prompts_needed) == (240, None)


@pytest.mark.parametrize("rate", [0.55, 0.6, 0.7])
def test_as_many_prompts_as_a_refusal_asks_for_pass_such_a_model_four_times_in_five(rate):
    trials, rng = required_sample_size(rate), random.Random(0)
    passes = [wilson(sum(rng.random() < rate for _ in range(trials)) / trials, trials).low > 0.5 for _ in range(1000)]
    assert sum(passes) / 1000 == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("earlier", "finding"),
    [
        ({"lead": -1}, "Under the baseline's judge, the model is worse than its baseline"),
        ({"lead": 0, "by_length": float}, "Under the baseline's judge, the model wins by length alone"),
    ],
)
def test_a_model_must_win_under_the_earlier_judge_too(earlier, finding):
    new = answers(1, (12, 40))
    assert decide(comparison(new), GOOD_JUDGE, comparison(new)).passed
    verdict = decide(comparison(new), GOOD_JUDGE, comparison(new, **earlier))
    assert not verdict.passed and verdict.reason.startswith(finding)


def test_a_model_that_equals_its_baseline_is_refused_whatever_the_judge_says():
    verdict = decide(comparison(answers(1), answers(1), lead=5), GOOD_JUDGE)
    assert not verdict.passed and "equals its baseline" in verdict.reason


def test_a_model_that_loops_is_refused():
    looping = [item._replace(text=" ".join(item.text.split()[:3] * 4)) for item in answers(1)]
    assert failed(comparison(looping)) == ["Repetition"]


def test_a_model_that_gives_every_prompt_the_same_few_answers_is_refused():
    assert failed(comparison(answers(1, count=10) * 20)) == ["Variety"]


@pytest.mark.parametrize(("new", "old", "refused"), [(0.66, 0.88, True), (0.84, 0.91, False), (0.03, 0.06, False)])
def test_a_model_that_ends_far_fewer_answers_is_refused(new, old, refused):
    assert failed(comparison(answers(1, finished=new), answers(2, finished=old))) == ["Endings"] * refused


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("words", "by_length"),
    [((12, 40), float), ((12, 40), math.log), ((12, 40), math.sqrt), ((4, 10), lambda n: -n)],
)
def test_a_model_that_wins_by_length_alone_is_refused(words, by_length, noise):
    assert failed(comparison(answers(1, words), lead=0, by_length=by_length, noise=noise)) == ["Length"]


def test_a_longer_model_that_is_also_better_passes():
    assert failed(comparison(answers(1, (12, 40)), lead=1, by_length=math.log)) == []


def test_a_lead_that_cannot_be_told_from_length_is_refused():
    assert failed(comparison(answers(1, (20, 20)), answers(2, (10, 10)))) == ["Length"]


@pytest.mark.parametrize("accuracy", [wilson(0.5, 500), wilson(0.3, 500), wilson(0.65, 20)])
def test_a_trained_judge_no_better_than_chance_passes_nothing(accuracy):
    assert failed(comparison(answers(1), lead=9), accuracy) == ["Judge"]


def test_a_model_that_harps_on_a_word_is_refused_though_no_phrase_recurs():
    harping = [item._replace(text=" superb ".join(item.text.split())) for item in answers(1)]
    assert failed(comparison(harping)) == ["Repetition"]
