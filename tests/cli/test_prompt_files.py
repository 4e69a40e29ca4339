import pytest

from packtrain.errors import BadInput
from packtrain_pipelines.cli.generate import read_prompts

TURNS = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, '


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def last_turns(name, text, source=None):
        (tmp_path / name).write_text(text)
        return [prompt[-1].content for prompt in read_prompts(source or name)]

    return last_turns


@pytest.mark.parametrize(
    ("name", "text", "prompts"),
    [
        ("a.txt", "Input, output\nWhat is beer, really?\n", ["Input, output", "What is beer, really?"]),
        ("a.txt", "a\tb\n\nc\td\n", ["a\tb", "c\td"]),
        ("a.jsonl", '{"prompt": "Why?", "category": "open qa"}\n{"prompt": "Why?"}\n', ["Why?", "Why?"]),
        ("a.jsonl", '{"prompt": "Why?", "chosen": "a", "rejected": "a"}\n', ["Why?"]),
        ("a.jsonl", f'{{"messages": {TURNS}{{"role": "user", "content": "Why?"}}]}}\n', ["Why?"]),
        ("a.csv", "prompt,answer\nWhy?,\nHow?,So.\n", ["Why?", "How?"]),
    ],
)
def test_each_row_gives_one_prompt(read, name, text, prompts):
    assert read(name, text) == prompts


def test_a_whole_source_names_its_columns(read):
    assert read("a.csv", "7,Why?\n8,How?\n9,Who?\n", "{uri: a.csv, columns: [id, prompt], limit: 2}") == [
        "Why?",
        "How?",
    ]


@pytest.mark.parametrize("row", ['{"prompt": ""}', '{"prompt": null, "id": 2}', "{"])
def test_a_row_with_no_prompt_is_refused(read, row):
    with pytest.raises(BadInput, match="line 2"):
        read("a.jsonl", f'{{"prompt": "Why?"}}\n{row}\n{{"prompt": "How?"}}\n')
