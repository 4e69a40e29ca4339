"""Reads one file of a source: detects its file type, its format and its columns, and yields its records."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TypeVar

from packtrain.config.recipe import Source
from packtrain.config.yaml_io import yaml_line
from packtrain.data.drop_stats import DropStats, FileStats
from packtrain.data.formats import FORMATS, get_format
from packtrain.data.formats.columns import RATINGS, Columns, plain_name
from packtrain.data.formats.detect import Preview, listed
from packtrain.data.formats.messages import NOT_TEXT
from packtrain.data.formats.spec import Format, MappedRow
from packtrain.data.formats.stackexchange import DUMP
from packtrain.data.formats.text import TEXT
from packtrain.data.readers import csv_rows, json_rows, parquet_rows, posts_xml
from packtrain.data.readers.streams import FileType, Row, file_type
from packtrain.data.records import Record
from packtrain.errors import BadInput
from packtrain.store.location import Location

PREVIEW_ROWS = 100
_JSON_HINT = "give one JSON object on each line, or one JSON array of them"
_MEDIA = ("image", "images", "audios", "videos")  # as TRL and LLaMA-Factory name them

Item = TypeVar("Item")
Rows = Callable[[], Iterator[Row]]


class RowLimit:
    """Counts down a source's `limit`, which its files share."""

    def __init__(self, limit: int | None) -> None:
        self.left = limit or math.inf

    def take(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items if self.left else ():
            self.left -= 1
            yield item
            if not self.left:
                return


@dataclass(frozen=True)
class Reader:
    file: Location
    format: Format
    rows: Rows
    columns: Columns
    detected: bool = False  # the source gave no `format`
    fields: Mapping[str, str] = field(default_factory=dict)  # role → field, in the first rows
    ignored: Sequence[str] = ()

    def read(self, stats: FileStats, limit: RowLimit) -> Iterator[Record]:
        if self.format.spans_rows:
            return limit.take(self.records(self.rows(), stats))
        return self.records(limit.take(self.rows()), stats)

    def records(self, rows: Iterable[Row], stats: FileStats) -> Iterator[Record]:
        return self.format.read(self._mapped(rows, stats), stats)

    def _mapped(self, rows: Iterable[Row], stats: FileStats) -> Iterator[MappedRow]:
        would_miss_ratings = self.detected and "answer" in self.format.roles.read and not self.format.has_scores
        for place, fields, problem in (row for row in rows if not row.is_empty):
            stats.rows += 1
            if problem:
                stats.skip(problem, place)
                continue
            if self.format.has_prompts and any(map(fields.get, _MEDIA)):
                stats.drop(NOT_TEXT, place)
                continue
            values = self.columns.values(fields)
            if would_miss_ratings and not values.keys().isdisjoint(RATINGS):
                raise BadInput(
                    f"{self.file} has a rating at {place}, and none in its first rows: set `format: rated-answers`, "
                    f"or `format: {self.format.name}` to imitate every answer."
                )
            yield MappedRow(place, fields, values)


def about_fields(reader: Reader) -> Iterator[str]:
    """Yields lines that would show the user a field which was mapped wrongly, or overlooked."""
    if reader.fields:
        yield f"reads {yaml_line(reader.fields)}"
    if reader.ignored:
        yield f"ignores {listed(reader.ignored)}"


def make_reader(file: Location, source: Source) -> Reader:
    """Reads only the start of the file, and refuses a file of which nothing can be used."""
    given = get_format(source.format) if source.format else None
    kind = file_type(file)
    columns = Columns(source.columns if isinstance(source.columns, dict) else {}, source.group)
    if kind == "posts":
        if source.columns or source.group or given not in (None, DUMP):
            raise BadInput(
                f"{file} is read as a Stack Exchange dump: take `format`, `columns` and `group` off its source."
            )
        posts_xml.check(file)
        return Reader(file, DUMP, partial(posts_xml.rows, file), columns)
    if kind == "text" and not source.columns:
        format = given or TEXT
        if format.plain_text and (given or not csv_rows.is_table(file, columns.count_known)):
            if source.group:
                raise BadInput(
                    f"{file} is plain text, which has no field `{source.group}`: take `group` off its source."
                )
            return Reader(file, format, partial(format.plain_text, file), columns)
    rows, first_rows = _rows(file, kind, source, columns)
    first = list(islice(first_rows(), PREVIEW_ROWS))
    if not (fields := [row.fields for row in first if not row.problem]):
        hint = f"{first[0].place} is a {first[0].problem}" if first else "leave it out, or export it again"
        raise BadInput(f"{file} has no rows to read: {_JSON_HINT if kind == 'json' else hint}.")
    preview = Preview(fields, columns, str(file), is_table=kind in ("table", "text"))
    format = preview.choose(FORMATS, given)
    reader = Reader(file, format, rows, columns, not given, preview.fields_read(format), preview.ignored(format))
    stats = FileStats(DropStats(), str(file))
    if next(reader.records(first, stats), None) is None:
        stats.check()
    return reader


def _rows(file: Location, kind: FileType, source: Source, columns: Columns) -> tuple[Rows, Rows]:
    """Returns how to read all the rows, and a quicker way to the first few."""
    names = source.columns if isinstance(source.columns, tuple) else None
    if kind in ("json", "parquet"):
        if names:
            raise BadInput(f"{file} names its own fields: write `columns` as {{ROLE: FIELD, ...}}, not as a list.")
        rows = partial(json_rows.rows if kind == "json" else parquet_rows.rows, file)
        return rows, rows
    table = csv_rows.sniff(file, columns.count_known, names)
    _check_header(table, columns, is_text=kind == "text")
    return table.rows, partial(table.rows, within=20 * PREVIEW_ROWS)


def _check_header(table: csv_rows.Table, columns: Columns, is_text: bool) -> None:
    if table.header is None:
        names = {1: "text", 2: "prompt, answer", 3: "prompt, chosen, rejected"}.get(table.width)
        example = "text, label" if table.ends_in_a_number else names or "prompt, answer" + ", other" * (table.width - 2)
        width = "1 column" if table.width == 1 else f"{table.width} columns"
        otherwise = ", or set `format: text` if it is one document" if is_text else ""
        raise BadInput(
            f"{table.file} is a table of {width} with no header: name them in its source, "
            f"as in `columns: [{example}]`{otherwise}."
        )
    for name in map(plain_name, columns.among(table.header).values()):
        if list(map(plain_name, table.header)).count(name) > 1:
            raise BadInput(f"{table.file} has two columns named `{name}`: rename one.")
