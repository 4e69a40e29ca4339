"""All that the sources have for each prompt, brought together on disk."""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from packtrain.config.recipe import Source
from packtrain.data.drop_stats import MAX_ROW, MAX_ROW_MIB, DropStats, FileStats
from packtrain.data.external_sort import ExternalSort
from packtrain.data.ranking import PAIR_BEYOND, settle
from packtrain.data.records import Passage, Question, Record, split_key, without_system
from packtrain.data.source import Reader, RowLimit
from packtrain.data.splits import TEST_SET, Uses, is_held_out
from packtrain.errors import BadInput
from packtrain.progress import progress
from packtrain.types import under

ROWS_BETWEEN_NOTES = 4096

# A record's path is its turns' digests. Sorting by it brings equal prompts together, and a conversation's turns one
# after another. The first turn is there twice: at the start however it is typed, and at the end as it is, with the
# system prompt. A claim's path is the start of the paths that it applies to, and so comes just before them.
_DIGEST = 12
_NEXT_TURN, _NO_MORE_TURNS, _DOCUMENT = b"\2", b"\1", b"\0"

Claim = Literal["evaluate", "judge", "held-out"]
Entry = tuple[int, Record | Claim]  # with the number of its feed


class DataFile(NamedTuple):
    """A file, and what the recipe says of it. Files of one source share their `source` object, and so its limit."""

    reader: Reader
    source: Source
    uses: Uses


@dataclass(slots=True)
class MergedRecord:
    """What the sources with the same `use` have for a prompt, on one side of the split."""

    record: Record
    uses: Uses
    weight: float

    def absorb(self, other: "MergedRecord") -> None:
        self.weight = max(self.weight, other.weight)
        if isinstance(self.record, Question) and isinstance(other.record, Question):
            self.record.absorb(other.record)


class PromptGroup(NamedTuple):
    path: bytes
    parts: list[MergedRecord]
    reserved_for: set[Claim]

    @property
    def conversation(self) -> bytes:
        return self.path[:_DIGEST]


class Deduplicator:
    """Counts as it goes, with what several sources have counted once."""

    def __init__(self, feeds: Sequence[DataFile], system: str | None = None) -> None:
        self._feeds, self._system = feeds, system
        self._scores: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0])  # source's id → sum and number
        self._tested_groups: set[bytes] = set()
        self.drop_stats = DropStats()
        self.counts = Counter(questions=0, answers=0, pairs=0, documents=0, contradictory_pairs=0, rows=0)
        self.files_read: list[DataFile] = []

    def __iter__(self) -> Iterator[PromptGroup]:
        with ExternalSort[Entry]() as entries:
            self._read(entries)
            claims: list[tuple[bytes, Claim]] = []
            with progress("preparing", entries.count) as advance:
                for path, group in entries.groups():
                    claims = [claim for claim in claims if path.startswith(claim[0])]
                    parts, made, count = self._merge(group)
                    claims += [(path, claim) for claim in made]
                    if parts:
                        yield PromptGroup(path, parts, {claim for _, claim in claims})
                    advance(count, "")

    def remarks(self) -> Iterator[str]:
        """What was decided for the user, once all is read."""
        for source in {id(feed.source): feed.source for feed in self._feeds}.values():
            if source.min_score is None and id(source) in self._scores:
                yield f"{source.uri} has no `min_score`: its mean, {self._min_score(source):.3g}, stands for one."

    def _read(self, entries: ExternalSort[Entry]) -> None:
        limits = {id(feed.source): RowLimit(feed.source.limit) for feed in self._feeds}
        with progress("reading (files)", len(self._feeds)) as advance:
            for number, feed in enumerate(self._feeds):
                if (limit := limits[id(feed.source)]).left:
                    stats = FileStats(self.drop_stats, str(feed.reader.file))
                    for record in feed.reader.read(stats, limit):
                        self._add(entries, number, record)
                        if entries.count % ROWS_BETWEEN_NOTES == 0:
                            advance(0, f"{feed.reader.file.name}: {stats.rows:,} rows")
                    stats.check()
                    self.files_read.append(feed)
                advance(1, "")

    def _add(self, entries: ExternalSort[Entry], number: int, record: Record) -> None:
        _, source, uses = self._feeds[number]
        if isinstance(record, Question):
            record.prompt = under(self._system, record.prompt)
            for rating in record.ratings:
                if rating.kind == "score":
                    self._scores[id(source)][0] += rating.value
                    self._scores[id(source)][1] += 1
        turns, spelling = _path(record)
        entries.add(turns + spelling, (number, record))
        if uses == TEST_SET and source.group:
            self._tested_groups.add(record.key)
        if uses == TEST_SET or "judge" in uses:
            entries.add(turns[:_DIGEST], (number, "evaluate" if uses == TEST_SET else "judge"))
        if uses != TEST_SET and is_held_out(record.key):
            entries.add(turns, (number, "held-out"))

    def _merge(self, entries: Iterable[Entry]) -> tuple[list[MergedRecord], set[Claim], int]:
        """A path's records or its claims, and how many entries they were."""
        parts: dict[tuple[Uses, bool], MergedRecord] = {}
        claims: set[Claim] = set()
        seen: set[object] = set()
        count = size = 0
        for number, record in entries:
            count += 1
            if isinstance(record, str):
                claims.add(record)
                continue
            feed = self._feeds[number]
            if record.key in self._tested_groups:
                claims.add("evaluate")
            if isinstance(record, Question):
                self._set_min_score(record, feed.source)
                if (size := size + sum(len(answer) + 100 for answer in record.answers if answer not in seen)) > MAX_ROW:
                    raise _too_many_answers(feed)
            self._count_row(record, seen)
            new = MergedRecord(record, feed.uses, feed.source.weight or 1)
            if (side := (feed.uses, is_held_out(record.key))) in parts:
                parts[side].absorb(new)
            else:
                parts[side] = new
        if parts:
            self._settle(list(parts.values()))
        return list(parts.values()), claims, count

    def _min_score(self, source: Source) -> float:
        total, count = self._scores[id(source)]
        return round(total / count, 9) if source.min_score is None else source.min_score

    def _set_min_score(self, question: Question, source: Source) -> None:
        question.ratings = {
            rating._replace(least=self._min_score(source)) if rating.kind == "score" else rating: times
            for rating, times in question.ratings.items()
        }

    def _count_row(self, record: Record, seen: set[object]) -> None:
        if isinstance(record, Passage):
            facts: set[object] = {None}
            rows, part = int(record.last), "duplicate part of a document"
        else:
            facts = {None, *record.answers, *record.pairs, *record.ratings, *((each,) for each in record.approved)}
            rows, part = record.rows, "duplicate turn of a conversation"
        if facts <= seen:
            self.drop_stats.drop("duplicate row" if rows else part)
        else:
            self.counts["rows"] += rows
            seen |= facts

    def _settle(self, parts: Sequence[MergedRecord]) -> None:
        if isinstance(parts[0].record, Passage):
            self.counts["documents"] += parts[0].record.last
            return
        questions = [part.record for part in parts if isinstance(part.record, Question)]
        if left_out := settle(questions, ["sft" in part.uses for part in parts]):
            self.drop_stats.drop(PAIR_BEYOND, count=left_out)
        pairs = {pair for question in questions for pair in question.pairs}
        self.counts["questions"] += 1
        self.counts["answers"] += len({answer for question in questions for answer in question.answers})
        self.counts["pairs"] += len(pairs)
        self.counts["contradictory_pairs"] += sum((worse, better) in pairs for better, worse in pairs)


def _path(record: Record) -> tuple[bytes, bytes]:
    """Its turns, and how the first is spelt."""
    if isinstance(record, Passage):
        return _digest(record.text) + _DOCUMENT, b"\0"
    first, *later = without_system(record.prompt)
    turns = [split_key(first.content)[:_DIGEST], *(_digest(turn.content) for turn in later)]
    system = record.prompt[0].content if record.prompt[0].role == "system" else ""
    return _NEXT_TURN.join(turns) + _NO_MORE_TURNS, _digest(f"{system}\0{first.content}")


def _digest(text: str) -> bytes:
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode()).digest()[:_DIGEST]


def _too_many_answers(feed: DataFile) -> BadInput:
    return BadInput(
        f"One prompt in {feed.reader.file} has over {MAX_ROW_MIB} MiB of answers, the most that a question may: "
        "give its rows prompts that differ, or a `limit`."
    )
