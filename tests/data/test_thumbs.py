"""What a method that learns from thumbs is given of each kind of feedback."""

import pytest

from packtrain.config.recipe import Source
from packtrain.data.dataset import Examples, read_text_pairs
from packtrain.data.mixture import Mixture
from packtrain.data.tokenize.chat_template import Template
from packtrain.data.tokenize.prepare import prepare
from tests import tiny
from tests.data.reading import feeds, saved


def mixture_of(folder, rows, stages=("reward",), **keys):
    return Mixture(feeds(Source(str(saved(folder, rows)), **keys)), stages, feedback="thumbs")


def thumbs(folder, rows, **keys):
    (assignment,) = mixture_of(folder, rows, **keys)
    (assigned,) = assignment.splits.values()
    return assigned.record.thumbs


def rated(field, *ratings):
    return [{"prompt": "Why?", "completion": answer, field: value} for answer, value in ratings]


@pytest.mark.parametrize(
    ("rows", "keys", "expected"),
    [
        (rated("label", ("A", False)), {}, {"A": False}),
        (
            rated("label", ("A", "👍"), ("B", "down"), ("C", 1), ("D", 0)),
            {},
            {"A": True, "B": False, "C": True, "D": False},
        ),
        (rated("label", ("A", 1), ("A", 0), ("A", 1), ("Tie", 1), ("Tie", 0)), {}, {"A": True}),
        (rated("score", ("A", 5), ("B", 4), ("C", 1)), {}, {"A": True, "B": True, "C": False}),
        (rated("score", ("A", 5), ("B", 4), ("C", 1)), {"min_score": 5}, {"A": True, "B": False, "C": False}),
        (rated("rank", ("A", 1), ("B", 2), ("C", 3)), {}, {"A": True, "C": False}),
        ([{"prompt": "Why?", "chosen": "A", "rejected": "B"}], {}, {"A": True, "B": False}),
    ],
)
def test_feedback_as_thumbs(tmp_path, rows, keys, expected):
    assert thumbs(tmp_path, rows, **keys) == expected


def test_every_thumb_of_a_prompt_counts_and_none_is_called_dropped(tmp_path):
    mixture = mixture_of(tmp_path, rated("label", *((f"Answer {n}", n < 20) for n in range(30))))
    assert len(list(mixture)) == 1 and mixture.dedup.drop_stats.dropped == {}
    assert list(mixture.shares.values()) == [{"thumbs up": 20, "thumbs down": 10}]


def test_each_thumb_is_stored_with_its_answer_in_one_split(tmp_path):
    rows = [
        {"prompt": f"Why {n // 2}?", "completion": f"{'Bad' if n % 3 == 0 else 'Good'} {n}", "label": n % 3 > 0}
        for n in range(300)
    ]
    template, output = Template(tiny.byte_tokenizer(), "question-answer"), tmp_path / "prepared"
    output.mkdir()
    sizes, _ = prepare(mixture_of(tmp_path, rows, ("reward", "judge")), template, 64, output)
    stored = [
        (template.decode(answer), up)
        for split in ("reward", "judge", "reward-held-out")
        for example in Examples(output / split)
        for answer, up in zip(example.answers, example.labels, strict=True)
    ]
    assert sorted(stored) == sorted((row["completion"], row["label"]) for row in rows)

    held_out = output / "judge-held-out"
    texts = [answer for pair in read_text_pairs(held_out, 999) for _, answer in pair]
    assert texts == [template.decode(each.answers[0]) for each in Examples(held_out).first_pairs(999)]
    assert [text.split()[0] for text in texts] == ["Good", "Bad"] * sizes["judge-held-out/thumbs down"]
    assert len(Examples(held_out).first_pairs(3)) == 6
