"""From each split's questions to the files that training reads."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packtrain.data.records import Dropped, Question
from packtrain.data.shards import Shard, write_prompts, write_shard
from packtrain.data.splits import Split
from packtrain.data.template import Template
from packtrain.examples import Example, Prompt, Turn
from packtrain.progress import progress

TextPair = tuple[Prompt, str, str]  # a prompt, the better answer, the worse one

TEXT_PAIRS = 4096  # the most held-out pairs kept as text, for a judge with a tokenizer of its own


@dataclass
class Packer:
    """Tokenizes questions, and counts what `max_length` costs."""

    template: Template
    max_length: int
    dropped: Dropped
    shortened: Counter[str] = field(default_factory=Counter)

    def write(self, split: Split, questions: Sequence[Question], output: Path) -> int:
        """Store a split, and return how many examples, pairs or prompts it has."""
        folder = output / str(split)
        # In key order, so that any first part of a held-out split is a fair and stable sample of it.
        questions = sorted(questions, key=lambda question: question.key)
        if split.stage in ("ppo", "evaluate"):
            prompts = list(dict.fromkeys(question.prompt for question in questions))
            write_prompts(folder, prompts)
            return len(prompts)
        write_shard(folder, self._examples(split, questions))
        if split == Split("reward", held_out=True):
            _write_text_pairs(folder, questions)
        return Shard(folder).size

    def demonstration(self, question: Question) -> Example | None:
        return self._encode(question.prompt, question.best)

    def comparison(self, question: Question) -> Example | None:
        answers = list(dict.fromkeys(answer for pair in question.pairs for answer in pair))
        example = self._encode(question.prompt, answers)
        if example is None:
            return None
        index = {answer: number for number, answer in enumerate(answers)}
        pairs = [(index[better], index[worse]) for better, worse in question.pairs]
        distinct = [pair for pair in pairs if example.answers[pair[0]] != example.answers[pair[1]]]
        self.dropped["pair made identical by max_length"] += len(pairs) - len(distinct)
        return example.with_pairs(distinct) if distinct else None

    def _examples(self, split: Split, questions: Sequence[Question]) -> Iterator[Example]:
        encode = self.demonstration if split.stage == "sft" else self.comparison
        with progress(f"tokenizing {split}", len(questions)) as advance:
            for question in questions:
                if example := encode(question):
                    yield example
                advance(1, "")

    def _encode(self, prompt: Prompt, answers: Sequence[str]) -> Example | None:
        example = self.template.encode(prompt, answers, self.max_length)
        if example is None:
            self.dropped["question with no room for an answer in max_length"] += 1
            return None
        self.shortened["prompts"] += example.prompt != self.template.prompt_ids(prompt)
        self.shortened["answers"] += sum(ids[-1] != self.template.end_id for ids in example.answers)
        return example


def _write_text_pairs(folder: Path, questions: Sequence[Question]) -> None:
    pairs = [(question.prompt, *pair) for question in questions for pair in question.pairs]
    (folder / "pairs.json").write_text(json.dumps(pairs[:TEXT_PAIRS]))


def read_text_pairs(folder: Path) -> list[TextPair]:
    stored = json.loads((folder / "pairs.json").read_text()) if folder.exists() else []
    return [(tuple(Turn(*turn) for turn in prompt), better, worse) for prompt, better, worse in stored]
