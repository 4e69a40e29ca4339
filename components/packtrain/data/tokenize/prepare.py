"""From a mixture to the files that training reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packtrain.data.dataset import ShardWriter
from packtrain.data.leakage import TRAINED_KEYS
from packtrain.data.mixture import THUMBS, Assigned, Mixture, SplitAssignment
from packtrain.data.records import Passage
from packtrain.data.splits import Split
from packtrain.data.tokenize.chat_template import Template
from packtrain.data.tokenize.encode import pack
from packtrain.data.tokenize.workers import in_parallel
from packtrain.progress import say

BATCH_CHARACTERS = 1 << 18
MAX_UNKNOWN_SHARE = 0.01


class Prepared(NamedTuple):
    sizes: dict[str, int]  # each split's examples, pairs, thumbs or prompts
    shortened: dict[str, int]


def prepare(mixture: Mixture, template: Template, max_length: int, output: Path, workers: int = 1) -> Prepared:
    """Write the splits, which are the same for any number of workers."""
    template.remember_words()
    (output / TRAINED_KEYS).touch()
    writers: dict[Split, ShardWriter] = {}
    shortened = Counter(prompts=0, answers=0)
    tokens = Counter[str]()
    thumbs = Counter[tuple[Split, bool]]()
    with (
        ExitStack() as files,
        closing(
            in_parallel(partial(pack, template, max_length, mixture.feedback), _batches(mixture), workers)
        ) as results,
    ):
        for packed in results:
            for split, items in packed.items.items():
                if split not in writers:
                    writers[split] = ShardWriter(output / str(split), files)
                writers[split].add(items)
            for name, content in packed.additions.items():
                with (output / name).open("ab") as file:
                    file.write(content)
            for reason, count in packed.dropped.items():
                mixture.dedup.drop_stats.drop(reason, count=count)
            shortened.update(packed.shortened)
            tokens.update(packed.tokens)
            thumbs.update(packed.thumbs)
    if tokens["unknown"] > MAX_UNKNOWN_SHARE * tokens["all"]:
        say(
            f"  Warning: {tokens['unknown'] / tokens['all']:.0%} of the tokens stand for text that the model's "
            "tokenizer does not know, and that is lost: choose a model for this language."
        )
    sizes = {str(split): writers[split].size for split in sorted(writers)}
    sizes |= {f"{split}/{name}": thumbs[split, up] for split, _ in sorted(thumbs) for name, up in THUMBS.items()}
    return Prepared(sizes, dict(shortened))


def _batches(assignments: Iterable[SplitAssignment]) -> Iterator[list[SplitAssignment]]:
    """Batch the work, keeping a conversation together so that its turns can be joined, unless it is very large."""
    batch: list[SplitAssignment] = []
    size = 0
    for assignment in assignments:
        if size >= BATCH_CHARACTERS * (16 if batch and assignment.conversation == batch[-1].conversation else 1):
            yield batch
            batch, size = [], 0
        batch.append(assignment)
        size += max(map(_size, assignment.splits.values()))
    if batch:
        yield batch


def _size(assigned: Assigned) -> int:
    if isinstance(record := assigned.record, Passage):
        return len(record.text) + 100
    return sum(len(turn.content) for turn in record.prompt) + sum(map(len, record.answers)) + 100
