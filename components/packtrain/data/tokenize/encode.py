"""From questions and passages to what is stored of them, with a count of what `max_length` costs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from packtrain.data import leakage
from packtrain.data.dataset import TEXT_PAIRS, TEXT_THUMBS, Item, example_item, prompt_item
from packtrain.data.mixture import SplitAssignment
from packtrain.data.records import Passage, Question
from packtrain.data.splits import Split
from packtrain.data.tokenize.chat_template import Template
from packtrain.types import Example, Feedback

NO_ROOM = "question with no room for an answer in max_length"
MADE_IDENTICAL = "pair made identical by max_length"


@dataclass
class Packed:
    items: defaultdict[Split, list[Item]] = field(default_factory=lambda: defaultdict(list))
    additions: defaultdict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))  # to other files
    dropped: Counter[str] = field(default_factory=Counter)
    shortened: Counter[str] = field(default_factory=Counter)
    thumbs: Counter[tuple[Split, bool]] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)  # `all`, and `unknown` to the tokenizer


def pack(template: Template, max_length: int, feedback: Feedback, assignments: Sequence[SplitAssignment]) -> Packed:
    packed = Packed()
    examples: defaultdict[Split, list[tuple[Example, int]]] = defaultdict(list)
    for assignment in assignments:
        encoder = _Encoder(template, max_length, packed)
        for split, (record, copies) in assignment.splits.items():
            if isinstance(record, Passage):
                ids = template.passage_ids(record.lead, record.text, record.last)
                examples[split] += ((row, copies) for row in cut_across_rows(ids, max_length))
            elif split.stage in ("ppo", "evaluate"):
                packed.items[split].append(prompt_item(record.prompt, copies))
            elif example := encoder.example(split, record, feedback):
                _append_or_continue(examples[split], example, copies, not template.has_encoder)
        _add_keys(assignment, packed)
    for split, each in examples.items():
        packed.items[split] = [example_item(example, copies) for example, copies in each]
    if (unknown := template.unknown_id) is not None:
        texts = [ids for example, _ in chain(*examples.values()) for ids in (example.prompt, *example.answers)]
        packed.tokens.update(all=sum(map(len, texts)), unknown=sum(ids.count(unknown) for ids in texts))
    return packed


def cut_across_rows(ids: Sequence[int], max_length: int) -> Iterator[Example]:
    """Rows of about one length. Each begins with the last token of the one before, so all but the first are learnt."""
    targets = len(ids) - 1
    rows = -(-targets // (max_length - 1))
    for row in range(rows):
        start, stop = row * targets // rows, (row + 1) * targets // rows
        yield Example([ids[start]], [list(ids[start + 1 : stop + 1])])


def _append_or_continue(examples: list[tuple[Example, int]], example: Example, copies: int, causal: bool) -> None:
    """Add an example, or join it to the last one if it is that conversation's next turn."""
    if causal and examples and examples[-1][1] == copies and (longer := examples[-1][0].continued_by(example)):
        examples[-1] = longer, copies
    else:
        examples.append((example, copies))


def _add_keys(assignment: SplitAssignment, packed: Packed) -> None:
    for key in sorted({assigned.record.key for split, assigned in assignment.splits.items() if not split.held_out}):
        packed.additions[leakage.TRAINED_KEYS] += leakage.entry(assignment.identity, key)
    if tested := assignment.splits.get(split := Split("evaluate", held_out=True)):
        packed.additions[f"{split}/{leakage.PROMPT_KEYS}"] += leakage.entry(assignment.identity, tested.record.key)


class _Encoder:
    """For one prompt. A held-out one goes to several stages, and is tokenized and counted once."""

    def __init__(self, template: Template, max_length: int, packed: Packed) -> None:
        self._template = template
        self._max_length = max_length
        self._packed = packed
        self._prompt_ids: list[int] = []
        self._answer_ids: dict[str, list[int]] = {}
        self._counted: set[tuple[str, object]] = set()

    def example(self, split: Split, question: Question, feedback: Feedback) -> Example | None:
        if split.stage == "sft":
            return self._encode(question, question.best)
        if feedback == "thumbs":
            return self._labelled(split, question)
        answers = list(dict.fromkeys(chain(*question.pairs)))
        example = self._encode(question, answers)
        return example and self._comparison(split, question, answers, example)

    def _labelled(self, split: Split, question: Question) -> Example | None:
        thumbs = question.thumbs
        if not (example := self._encode(question, list(thumbs))):
            return None
        for answer, up in thumbs.items():
            self._packed.thumbs[split, up] += 1
            self._keep_text(split, TEXT_THUMBS, [question.prompt, answer, up])
        return replace(example, labels=tuple(thumbs.values()))

    def _encode(self, question: Question, answers: Sequence[str]) -> Example | None:
        template = self._template
        max_length = self._max_length
        self._prompt_ids = self._prompt_ids or template.prompt_ids(question.prompt, max_length)
        for answer in answers:
            if answer not in self._answer_ids:
                self._answer_ids[answer] = template.answer_ids(answer, max_length)
        whole = Example(self._prompt_ids, [self._answer_ids[answer] for answer in answers])
        example = template.cut(question.prompt, whole, max_length)
        if example is None:
            self._count(self._packed.dropped, NO_ROOM)
        elif example is not whole:
            if example.prompt != whole.prompt:
                self._count(self._packed.shortened, "prompts")
            for answer, ids in zip(answers, example.answers, strict=True):
                if ids[-1] != template.end_id:
                    self._count(self._packed.shortened, "answers", answer)
        return example

    def _comparison(self, split: Split, question: Question, answers: list[str], example: Example) -> Example | None:
        """Keep the pairs that survive the cut."""
        index = {answer: at for at, answer in enumerate(answers)}
        kept = []
        for better, worse in question.pairs:
            if example.answers[index[better]] == example.answers[index[worse]]:
                self._count(self._packed.dropped, MADE_IDENTICAL, (better, worse))
                continue
            kept.append((index[better], index[worse]))
            self._keep_text(split, TEXT_PAIRS, [question.prompt, better, worse])
        return example.with_pairs(kept) if kept else None

    def _keep_text(self, split: Split, file: str, row: list[object]) -> None:
        """Keep what is held out as text too, uncut."""
        if split.held_out:
            self._packed.additions[f"{split}/{file}"] += (json.dumps(row) + "\n").encode()

    def _count(self, counter: Counter[str], name: str, which: object = None) -> None:
        counter[name] += (name, which) not in self._counted
        self._counted.add((name, which))
