"""The records in a file that has been recognised."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

from packtrain.config.recipe import Format
from packtrain.config.yaml_io import yaml_line
from packtrain.data.drop_stats import DropStats, FileStats, SkipRow
from packtrain.data.formats import oasst, rows, stackexchange, text
from packtrain.data.formats.columns import RATINGS, Columns, Values
from packtrain.data.formats.detect import ROLES, listed
from packtrain.data.formats.messages import NOT_TEXT
from packtrain.data.readers import posts_xml
from packtrain.data.readers.streams import Row, open_text
from packtrain.data.records import Record
from packtrain.errors import BadInput
from packtrain.store.location import Location

Item = TypeVar("Item")
Rows = Callable[[], Iterator[Row]]

_ROW_BY_ROW: dict[Format, Callable[[Values, rows.Note], Iterable[Record]]] = {
    "hh-rlhf": rows.pair,
    "stack-exchange-paired": rows.pair,
    "preference-pairs": rows.pair,
    "rated-answers": rows.rated_answer,
    "conversations": rows.conversation,
    "alpaca": rows.completion,
    "completions": rows.completion,
    "prompts": rows.bare_prompt,
    "text": text.document,
}
_IMITATED_WHOLE = ("conversations", "alpaca", "completions")
_MEDIA = ("image", "images", "audios", "videos")  # as TRL and LLaMA-Factory name them


class RowLimit:
    """What is left of a source's `limit`, which its files share."""

    def __init__(self, limit: int | None) -> None:
        self.left = limit or math.inf

    def take(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items if self.left else ():
            self.left -= 1
            yield item
            if not self.left:
                return


@dataclass(frozen=True)
class Dump:
    file: Location
    layout: ClassVar[Format] = "stack-exchange-dump"
    fields: ClassVar[Mapping[str, str]] = {}
    ignored: ClassVar[Sequence[str]] = ()

    def read(self, stats: FileStats, limit: RowLimit) -> Iterator[Record]:
        return limit.take(stackexchange.read_posts(posts_xml.rows(self.file), stats))


@dataclass(frozen=True)
class Document:
    file: Location
    layout: ClassVar[Format] = "text"
    fields: ClassVar[Mapping[str, str]] = {}
    ignored: ClassVar[Sequence[str]] = ()

    def read(self, stats: FileStats, limit: RowLimit) -> Iterator[Record]:
        for file in limit.take([self.file]):
            stats.rows += 1
            with open_text(file) as stream:
                yield from text.passages(iter(partial(stream.read, text.MAX_PASSAGE), ""))


@dataclass(frozen=True)
class RowReader:
    file: Location
    layout: Format
    rows: Rows
    columns: Columns
    roles: Mapping[str, str]  # role → field, in the first rows
    guessed: bool
    ignored: Sequence[str] = ()

    @property
    def fields(self) -> Mapping[str, str]:
        return {role: name for role, name in self.roles.items() if role in (*ROLES[self.layout][1], "group")}

    def read(self, stats: FileStats, limit: RowLimit) -> Iterator[Record]:
        if self.layout == "oasst-messages":
            return limit.take(self._records(self.rows(), stats))
        return self._records(limit.take(self.rows()), stats)

    def try_on(self, sample: Sequence[Row]) -> None:
        """So that a file of which nothing can be read is refused at once."""
        stats = FileStats(DropStats(), str(self.file))
        if next(self._records(sample, stats), None) is None:
            stats.check()

    def _records(self, rows: Iterable[Row], stats: FileStats) -> Iterator[Record]:
        valued = self._valued(rows, stats)
        if self.layout not in _ROW_BY_ROW:
            yield from (oasst.read_trees if self.layout == "oasst-trees" else oasst.read_messages)(valued, stats)
            return
        convert = _ROW_BY_ROW[self.layout]
        for place, _, values in valued:
            try:
                yield from convert(values, partial(stats.drop, place=place))
            except SkipRow as problem:
                stats.skip(problem, place)

    def _valued(self, rows: Iterable[Row], stats: FileStats) -> Iterator[tuple[str, Mapping[str, Any], Values]]:
        for place, fields, problem in (row for row in rows if not row.is_empty):
            stats.rows += 1
            if problem:
                stats.skip(problem, place)
                continue
            if self.layout != "text" and any(map(fields.get, _MEDIA)):
                stats.drop(NOT_TEXT, place)
                continue
            values = self.columns.values(fields)
            if self.guessed and self.layout in _IMITATED_WHOLE and not values.keys().isdisjoint(RATINGS):
                raise BadInput(
                    f"{self.file} has a rating at {place}, and none in its first rows: set `format: rated-answers`, "
                    f"or `format: {self.layout}` to imitate every answer."
                )
            yield place, fields, values


Reader = Dump | Document | RowReader


def about_fields(reader: Reader) -> list[str]:
    """Lines that show a field which was taken for something else, or overlooked."""
    read = [f"reads {yaml_line(reader.fields)}"] if reader.fields else []
    return read + [f"ignores {listed(reader.ignored)}"] * bool(reader.ignored)
