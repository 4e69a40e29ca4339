"""Recognising a file: its container, its layout, and which field is which."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from packtrain.config.recipe import Source
from packtrain.data.formats.columns import Columns, plain_name
from packtrain.data.formats.detect import Sample
from packtrain.data.formats.reader import Document, Dump, Reader, RowReader, Rows
from packtrain.data.readers import csv_rows, json_rows, parquet_rows, posts_xml
from packtrain.data.readers.detect import Container, container_of
from packtrain.data.readers.streams import Row, lines, open_text, posts_in_7z, suffix
from packtrain.errors import BadInput
from packtrain.store.location import Location

ROWS_TO_RECOGNISE = 100


def make_reader(file: Location, source: Source) -> Reader:
    """From the start of the file."""
    container = container_of(file)
    columns = Columns(source.columns if isinstance(source.columns, dict) else {}, source.group)
    if container == "posts":
        return _dump(file, source)
    if container == "text" and _is_prose(file, source, columns):
        return _prose(file, source, columns)
    rows, first_rows = _rows(file, container, source, columns)
    sample = list(islice(first_rows(), ROWS_TO_RECOGNISE))
    if not (fields := [row.fields for row in sample if not row.problem]):
        raise BadInput(f"{file} has no rows to read{_why_none(container, sample)}.")
    seen = Sample(fields, columns, str(file), is_table=container in ("table", "text"))
    layout = seen.layout(source.format)
    reader = RowReader(file, layout, rows, columns, seen.roles, not source.format, seen.ignored(layout))
    reader.try_on(sample)
    return reader


def _dump(file: Location, source: Source) -> Reader:
    if source.columns or source.group or source.format not in (None, Dump.layout):
        raise BadInput(f"{file} is read as a Stack Exchange dump: take `format`, `columns` and `group` off its source.")
    if suffix(file) == ".7z":
        posts_in_7z(file)
    elif (first := next(posts_xml.rows(file), None)) is None:
        raise BadInput(f"{file} is XML with no <row> of posts: give a Stack Exchange site's Posts.xml.")
    elif "PostTypeId" not in first.fields:
        raise BadInput(f"{file} is XML but not a dump's posts: give the site's Posts.xml.")
    return Dump(file)


def _is_prose(file: Location, source: Source, columns: Columns) -> bool:
    if source.columns:
        return False
    if source.format:
        return source.format in ("text", "prompts")
    return not csv_rows.is_tabbed(file) and not csv_rows.has_header(file, columns.count_known)


def _prose(file: Location, source: Source, columns: Columns) -> Reader:
    if source.group:
        raise BadInput(f"{file} is plain text, which has no field `{source.group}`: take `group` off its source.")
    if source.format == "prompts":
        return RowReader(file, "prompts", partial(_one_a_line, file), columns, {}, guessed=False)
    return Document(file)


def _one_a_line(file: Location) -> Iterator[Row]:
    with open_text(file) as text:
        for number, line in enumerate(lines(text, file), 1):
            if line.strip():
                yield Row(f"line {number}", {"prompt": line})


def _rows(file: Location, container: Container, source: Source, columns: Columns) -> tuple[Rows, Rows]:
    """All of them, and a quicker way to the first few."""
    names = source.columns if isinstance(source.columns, tuple) else None
    if container in ("json", "parquet"):
        if names:
            raise BadInput(f"{file} names its own fields: write `columns` as {{ROLE: FIELD, ...}}, not as a list.")
        rows = partial(json_rows.rows if container == "json" else parquet_rows.rows, file)
        return rows, rows
    table = csv_rows.survey(file, columns.count_known, names)
    _check_header(table, columns, is_text=container == "text")
    return table.rows, partial(table.rows, within=20 * ROWS_TO_RECOGNISE)


def _check_header(table: csv_rows.Table, columns: Columns, is_text: bool) -> None:
    if table.header is None:
        names = {1: "text", 2: "prompt, answer", 3: "prompt, chosen, rejected"}.get(table.width)
        example = "text, label" if table.ends_in_a_number else names or "prompt, answer" + ", other" * (table.width - 2)
        raise BadInput(
            f"{table.file} is a table of {table.width} column{'s' * (table.width > 1)} with no header: name them in "
            f"its source, as in `columns: [{example}]`{', or set `format: text` if it is one document' * is_text}."
        )
    names_used = [plain_name(name) for name in columns.among(table.header).values()]
    for name in names_used:
        if list(map(plain_name, table.header)).count(name) > 1:
            raise BadInput(f"{table.file} has two columns named `{name}`: rename one.")


def _why_none(container: Container, sample: Sequence[Row]) -> str:
    if container == "json":
        return ": give one JSON object on each line, or one JSON array of them"
    return f": {sample[0].place} is a {sample[0].problem}" if sample else ": leave it out, or export it again"
