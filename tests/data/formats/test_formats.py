import json
import re
from itertools import permutations
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from packtrain.config.recipe import Recipe, Source
from packtrain.data.formats import FORMATS
from packtrain.data.formats.spec import Format, Roles, per_row
from packtrain.data.records import Question, split_key
from packtrain.data.source import make_reader
from packtrain.errors import BadInput
from packtrain.plan.build import make_plan
from packtrain.store.location import Location
from packtrain.types import Turn, ask
from packtrain_pipelines.recipes import load_source
from tests.data.reading import feeds, messages, read, saved, turns

SYSTEM = Turn("system", "Be brief.")
FILLER = [{"prompt": f"Z{number}", "chosen": "y", "rejected": "n"} for number in range(60)]


def sharegpt(*said):
    return [{"from": ("human", "gpt")[at % 2], "value": value} for at, value in enumerate(said)]


def transcript(*said):
    return "".join(f"\n\n{('Human', 'Assistant')[at % 2]}: {text}" for at, text in enumerate(said))


def imitated(found):
    return [(item.prompt, item.best) for item in found.records]


def test_the_page_on_formats_has_a_true_example_of_each(tmp_path):
    page = (Path(__file__).parents[3] / "docs/formats.md").read_text()
    examples = dict(re.findall(r"^\| `([\w-]+)` \| `([{<].*?)` \|", page, re.MULTILINE))
    assert examples.keys() == {each.name for each in FORMATS}
    for name, row in examples.items():
        file = saved(tmp_path, row, f"{name}.xml" if row.startswith("<") else f"{name}.jsonl")
        assert make_reader(Location.of(file), Source(str(file))).format.name == name
        assert read(file).records and read(file) == read(file, format=name)


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"prompt": "Q", "chosen": "Yes, do", "rejected": "Yes, no"}, ask("Q")),
        ({"system": "Be brief.", "question": "Q", "chosen": "Yes, do", "rejected": "Yes, no"}, (SYSTEM, *ask("Q"))),
        ({"instruction": "Q", "input": "I", "chosen": "Yes, do", "rejected": "Yes, no"}, ask("Q\n\nI")),
        ({"prompt": "Q" * 40, "chosen": "Q" * 40 + " Yes, do", "rejected": "Q" * 40 + " Yes, no"}, ask("Q" * 40)),
        ({"chosen": messages("Q", "Yes, do"), "rejected": messages("Q", "Yes, no")}, ask("Q")),
        (
            {
                "input": {"messages": messages("Q")},
                "preferred_output": messages("", "Yes, do")[1:],
                "non_preferred_output": messages("", "Yes, no")[1:],
            },
            ask("Q"),
        ),
        (
            {
                "prompt": [SYSTEM._asdict(), *messages("Q")],
                "chosen": messages("Q", "Yes, do"),
                "rejected": messages("Q", "Yes, no"),
            },
            (SYSTEM, *ask("Q")),
        ),
        ({"prompt": "Q", "chosen": messages("Q", "Yes, do"), "rejected": messages("Q", "Yes, no")}, ask("Q")),
        (
            {"prompt": messages("Q"), "chosen": messages("", "Yes, do")[1:], "rejected": messages("", "Yes, no")[1:]},
            ask("Q"),
        ),
        (
            {"conversations": sharegpt("Q", "A", "R"), "chosen": sharegpt("", "Yes, do")[1], "rejected": "Yes, no"},
            turns("Q", "A", "R"),
        ),
        (
            {"chosen": transcript("Q", "A", "R", "Yes, do"), "rejected": transcript("Q", "A", "R", "Yes, no")},
            turns("Q", "A", "R"),
        ),
        ({"prompt": transcript("Q", ""), "chosen": " Yes, do", "rejected": " Yes, no"}, ask("Q")),
    ],
)
def test_a_pair_however_it_is_written_keeps_answers_that_begin_alike(tmp_path, row, prompt):
    (only,), dropped, _ = read(saved(tmp_path, [row]))
    assert (only.prompt, list(only.pairs), only.best, dropped) == (prompt, [("Yes, do", "Yes, no")], ["Yes, do"], {})


@pytest.mark.parametrize(
    ("chosen", "rejected", "prompt", "pair"),
    [
        ("The sky is blue.", "The sky is black.", "The sky is", ("blue.", "black.")),
        ("天空是蓝色的", "天空是绿色的", "天空是", ("蓝色的", "绿色的")),
        ("Is it? Yes", "Is it? Yes and no", "Is it?", ("Yes", "Yes and no")),
    ],
)
def test_a_prompt_inside_both_texts(tmp_path, chosen, rejected, prompt, pair):
    (only,), *_ = read(saved(tmp_path, [{"chosen": chosen, "rejected": rejected}]))
    assert (only.prompt, list(only.pairs)) == (ask(prompt), [pair])


def test_rows_with_one_prompt_are_one_question_with_exactly_their_pairs(tmp_path):
    pairs = [("a", "b"), ("b", "c"), ("a", "b"), ("d", "d"), ("e", " ")]
    rows = [{"prompt": "Q", "chosen": better, "rejected": worse} for better, worse in pairs]
    (only, *_), dropped, _ = read(saved(tmp_path, rows + FILLER))
    assert (list(only.answers), list(only.pairs), only.best) == (["a", "b", "c"], pairs[:2], ["a"])
    assert dropped == {"duplicate row": 1, "pair of identical answers": 1, "empty answer": 1}


@given(st.lists(st.tuples(st.sampled_from("PQR"), *[st.sampled_from("abc") | st.text()] * 2), min_size=1, max_size=3))
def test_every_row_is_a_pair_or_is_counted(tmp_path_factory, rows):
    fields = [dict(zip(("prompt", "chosen", "rejected"), row, strict=True)) for row in rows] + FILLER
    _, dropped, counts = read(saved(tmp_path_factory.mktemp("rows"), fields))
    assert counts["pairs"] + sum(dropped.values()) == len(fields)


def test_every_completion_is_imitated_and_numbers_stay_as_typed(tmp_path):
    (only,), *_ = read(saved(tmp_path, '{"prompt": "Q", "completion": 1.50}\n{"prompt": "Q", "completion": "b"}'))
    assert (only.best, only.pairs) == (["1.50", "b"], {})


def test_alpaca_with_fields_that_only_a_late_row_has(tmp_path):
    rows = [{"instruction": f"题{number}", "input": float("nan"), "output": "好"} for number in range(150)]
    late = {"instruction": "R", "input": "I", "output": "B", "system": "Be brief.", "history": [["Q", "A"]]}
    found = imitated(read(saved(tmp_path, [*rows, late])))
    assert found[:3] == [
        ((SYSTEM, *ask("Q")), ["A"]),
        ((SYSTEM, *turns("Q", "A", "R\n\nI")), ["B"]),
        (ask("题0"), ["好"]),
    ]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [SYSTEM._asdict(), *messages("Q", "A", "R\nS", "B")]},
        {"conversations": sharegpt("Q", "A", "R\nS", "B"), "system": "Be brief.", "id": "x"},
        {"messages": [{"role": "developer", "content": "Be brief."}, *messages(parts("Q"), "A", parts("R", "S"), "B")]},
        {"prompt": "Q", "messages": [SYSTEM._asdict(), *messages("", "Welcome!", "Q", "A", "R\nS", "B")]},
    ],
)
def test_every_assistant_turn_is_trained_and_all_stay_on_one_side(tmp_path, row):
    found = read(saved(tmp_path, [row]))
    assert imitated(found) == [((SYSTEM, *ask("Q")), ["A"]), ((SYSTEM, *turns("Q", "A", "R\nS")), ["B"])]
    assert {item.key for item in found.records} == {read(saved(tmp_path, [{"prompt": "Q"}])).records[0].key}


def test_what_a_conversation_cannot_teach(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    rows = [
        [*messages("1", "A", "R"), call, {"role": "tool", "content": "7"}, messages("", "It is 7.")[1]],
        messages([{"type": "image_url", "image_url": {"url": "x"}}, *parts("2")], "A cat."),
        [*messages("3"), {"role": "assistant", "content": "Wrong", "weight": 0}, *messages("R", "B")],
    ]
    found = read(saved(tmp_path, [{"messages": row} for row in rows]))
    assert imitated(found) == [(ask("1"), ["A"]), (turns("1", "A", "R"), []), (turns("3", "Wrong", "R"), ["B"])]
    assert found.dropped == {"rest of a conversation after a tool call": 1, "row with a part that is not text": 1}


@pytest.mark.parametrize(
    ("up", "down"), [(True, False), (1, 0), ("1.0", -1), ("Thumbs-Up", "thumbs down"), ("👍", "👎")]
)
def test_a_thumb_down_is_never_imitated(tmp_path, up, down):
    rated = [("P", "a", up), ("P", "b", down), ("P", "c", up), ("Q", "d", down), ("R", "e", None)]
    found = read(saved(tmp_path, [dict(zip(("prompt", "completion", "label"), row, strict=True)) for row in rated]))
    assert imitated(found) == [(ask("P"), ["a", "c"]), (ask("Q"), [])]
    assert (set(found.records[0].pairs), found.dropped) == ({("a", "b"), ("c", "b")}, {"answer without a rating": 1})


def test_several_thumbs_on_one_answer_are_a_vote(tmp_path):
    votes = [("a", 1), ("a", 0), ("a", 1), ("b", 1), ("b", 0), ("b", 0)]
    (only,), *_ = read(saved(tmp_path, [{"prompt": "Q", "reply": answer, "vote": vote} for answer, vote in votes]))
    assert (only.best, list(only.pairs)) == (["a"], [("a", "b")])


def test_a_low_score_is_not_imitated_even_when_it_is_its_prompts_best(tmp_path):
    file = saved(tmp_path, "prompt;answer;score\nP;a;5\nP;b;4,5\nQ;c;2\nQ;d;1\nR;e;4\n", "a.csv")
    assert [best for _, best in imitated(read(file))] == [["a"], [], ["e"]]  # the mean is 3.3
    assert [best for _, best in imitated(read(file, min_score=2))] == [["a"], ["c"], ["e"]]
    assert [list(item.pairs) for item in read(file).records] == [[("a", "b")], [("c", "d")], []]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=9))
def test_scores_make_true_pairs_and_at_most_ten(tmp_path_factory, scores):
    rows = [{"prompt": "Q", "answer": f"a{at}", "score": score} for at, score in enumerate(scores)]
    true = {(one["answer"], other["answer"]) for one, other in permutations(rows, 2) if one["score"] > other["score"]}
    (only,), dropped, _ = read(saved(tmp_path_factory.mktemp("scores"), rows))
    assert only.pairs.keys() <= true and len(only.pairs) == min(10, len(true)) == len(true) - sum(dropped.values())
    assert only.best == [row["answer"] for row in rows if row["score"] == max(scores)]


def node(id, role, *replies, **more):
    return {"message_id": id, "text": id, "role": role, "replies": list(replies)} | more


def flat(message, parent=None):
    yield {"parent_id": parent, "message_tree_id": "Q"} | message | {"replies": None}
    for reply in message["replies"]:
        yield from flat(reply, message["message_id"])


def test_openassistant_flat_and_as_trees(tmp_path):
    tree = node(
        "Q",
        "prompter",
        node("second", "assistant", node("R", "prompter", node("only", "assistant")), rank=1),
        node("first", "assistant", node("S", "prompter"), rank=0),
        node("unranked", "assistant"),
        node("gone", "assistant", node("T", "prompter"), deleted=True),
        node("spam", "assistant", review_result=False),
    )
    for rows in ([{"message_tree_id": "Q", "prompt": tree}], list(flat(tree))[::-1]):
        found = read(saved(tmp_path, rows))
        assert imitated(found) == [
            (ask("Q"), ["first"]),
            (turns("Q", "first", "S"), []),
            (turns("Q", "second", "R"), ["only"]),
        ]
        assert list(found.records[0].pairs) == [("first", "second")]
        assert found.counts["rows"] + sum(found.dropped.values()) == 10 and len(found.dropped) == 3


def test_an_answer_with_a_thumb_and_a_score_must_pass_both(tmp_path):
    rows = [("A", True, 5), ("B", False, 5), ("C", True, 1)]
    file = saved(tmp_path, [{"prompt": name, "answer": "a", "liked": up, "stars": stars} for name, up, stars in rows])
    assert [len(item.best) for item in read(file).records] == [1, 0, 0]


def test_the_mean_score_is_of_all_a_sources_files(tmp_path):
    for name, scores in (("low.jsonl", (1, 2)), ("high.jsonl", (4, 5))):
        saved(tmp_path, [{"prompt": f"Q{score}", "answer": "a", "score": score} for score in scores], name)
    assert [item.prompt for item in read(tmp_path).records if item.best] == [ask("Q4"), ask("Q5")]


def test_an_answer_that_is_json_stays_text(tmp_path):
    said = '{"value": 3, "content": "x"}'
    assert imitated(read(saved(tmp_path, [{"prompt": "Q", "answer": said}]))) == [(ask("Q"), [said])]


def test_a_role_can_be_taken_off_a_field(tmp_path):
    file = saved(tmp_path, [{"question": "Q", "context": "web", "answer": "A"}])
    assert [read(file, columns=it).records[0].prompt for it in (None, {"input": None})] == [ask("Q\n\nweb"), ask("Q")]


def test_rows_with_an_image_or_an_empty_last_answer_are_counted(tmp_path):
    rows = [{"messages": messages(f"Q{at}", "A"), "images": []} for at in range(40)]
    rows += [{"messages": messages("What is this?", "A cat"), "images": ["a.png"]}, {"messages": messages("R", "")}]
    found = read(saved(tmp_path, rows))
    assert (len(found.records), found.dropped) == (40, {"row with a part that is not text": 1, "empty answer": 1})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"prompt": "2+2", "gold_answer": "4"}], "more than one way"),
        ([{"chat": 1, "role": "user", "content": "Hi"}], "one message in each row"),
        ([{"prompt": {"0": "Q", "1": "R"}, "answer": {"0": "A", "1": "B"}}], 'orient="records"'),
        ([{"columns": ["prompt", "answer"], "index": [0], "data": [["Q", "A"]]}], 'orient="records"'),
    ],
)
def test_a_file_that_would_be_half_read_is_refused(tmp_path, rows, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path, rows))


def test_bare_prompts(tmp_path):
    expected = [(ask("How, then?"), []), (ask("Why?"), [])]
    assert (
        imitated(read(saved(tmp_path, [{"id": "a1", "prompt": "Why?"}, {"prompt": messages("How, then?")}])))
        == expected
    )
    assert imitated(read(saved(tmp_path, "My list\n\nQuestion\nWhy?\nHow, then?\n", "a.csv"))) == expected
    assert imitated(read(saved(tmp_path, "Why?\r\n\r\nHow, then?", "a.txt"), format="prompts")) == expected


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"id": 1, "Frage": "Q q", "Antwort": "A a"}, (ask("Q q"), ["A a"], [])),
        ({"prompt": "Q q", "kept": "A a", "other": "B b"}, (ask("Q q"), ["A a"], [("A a", "B b")])),
        (
            {"ask": "Q q", "chosen": "Sure, a", "rejected": "Sure, b"},
            (ask("Q q"), ["Sure, a"], [("Sure, a", "Sure, b")]),
        ),
        ({"text": "Q q", "reply": "A a"}, (ask("Q q"), ["A a"], [])),
        ({"dialogue": messages("Q q", "A a")}, (ask("Q q"), ["A a"], [])),
    ],
)
def test_the_columns_line_in_the_message_reads_the_file(tmp_path, row, expected):
    with pytest.raises(BadInput, match=f"has the fields {', '.join(row)}, which") as refusal:
        read(saved(tmp_path, [row]))
    (only,), *_ = read(saved(tmp_path, [row]), **yaml.safe_load(re.search("`(columns: .*?)`", str(refusal.value))[1]))
    assert (only.prompt, only.best, list(only.pairs)) == expected


def test_columns_reach_into_fields_and_format_sets_a_label_aside(tmp_path):
    file = saved(tmp_path, [{"log": {"in": "Q", "out": "A"}, "label": "billing"}])
    columns = {"prompt": "log.in", "completion": "log.out"}
    assert imitated(read(file, columns=columns, format="completions")) == [(ask("Q"), ["A"])]
    with pytest.raises(BadInput, match="neither up nor down"):
        read(file, columns=columns)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"My card 4111 was declined": "Sorry", "id": 1}], {}, r"has the fields .some text., id, which"),
        (FILLER, {"columns": {"prompt": "ask"}}, "no field `ask`: choose from prompt, chosen, rejected"),
        (FILLER, {"columns": {"Frage": "prompt"}}, "no role `Frage`"),
        (FILLER, {"columns": ("prompt", "answer")}, "names its own fields"),
        (FILLER, {"group": "ticket"}, "no field `ticket`"),
        (FILLER, {"format": "alpaca"}, "not those of `format: alpaca`"),
        ([{"prompt": "Q", "chosen": [{"role": "assistant"}], "rejected": []}], {}, "line 1 .empty answer"),
        ([{"prompt": "Q", "completion": True}], {}, "answer is not text"),
        ([{"messages": [{"role": "narrator", "content": "x"}]}], {}, "role is not"),
        ([{"messages": messages(*"ab" * 501)}], {}, "over 1,000 turns"),
        ([{"prompt": "Q", "answer": "A", "score": "1,234"}], {}, "not a plain number"),
        ([{"prompt": "Q", "answer": "A"}] * 100 + [{"prompt": "Q", "answer": "B", "label": False}], {}, "line 101"),
    ],
)
def test_what_cannot_be_settled_is_refused(tmp_path, rows, settings, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path, "\n".join(map(json.dumps, rows))), **settings)


@pytest.fixture
def flashcards():
    def read_card(values, _drop):
        front, back = values["text"].split(" | ")
        yield Question(ask(front), split_key(front), {back: None}, approved={back: None})

    roles = Roles([{"text"}], ("text",))
    FORMATS.insert(0, Format("cards", roles, lambda it: " | " in it.values["text"], per_row(read_card), ("sft", "ppo")))
    yield
    del FORMATS[0]


def test_a_new_format_takes_only_its_declaration(tmp_path, flashcards):
    file = saved(tmp_path, [{"text": "2 + 2 | 4"}])
    (found,) = feeds(load_source(str(file)))
    assert (found.reader.format.name, found.uses) == ("cards", {"sft", "ppo"})
    assert imitated(read(file)) == imitated(read(file, format="cards")) == [(ask("2 + 2"), ["4"])]
    assert load_source(str(file), "cards").format == "cards"


def test_an_unknown_format_is_refused_before_any_file_is_opened(tmp_path):
    message = r"`data.\d.format` cannot be 'alpacca': it should be 'stack-exchange-dump', .* 'prompts' or 'text'\."
    with pytest.raises(BadInput, match=message):
        load_source("missing.jsonl", "alpacca")
    with pytest.raises(BadInput, match=message):
        make_plan(Recipe(data=(Source("missing.jsonl"), Source("a.jsonl", format="alpacca"))), Location.of(tmp_path))
