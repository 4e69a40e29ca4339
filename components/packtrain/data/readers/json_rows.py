"""Streams rows from JSON Lines, a JSON array, or objects spread over lines.

Arrays are not left to `ijson`, which refuses a whole file for one NaN or raw tab, respells numbers (0.0000001 becomes
1E-7), garbles a broken surrogate pair in silence, and quotes the user's data in an error that has no line number.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from packtrain.data.drop_stats import MAX_DEPTH, MAX_ROW, BadRow, too_deep, too_large
from packtrain.data.readers.streams import Row, lines, open_text
from packtrain.errors import BadInput
from packtrain.store.location import Location

CHUNK = 1 << 20

# An answer such as 1.50 stays as it was typed, and Python writes NaN for an empty cell.
_decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_SPREAD = re.compile(r"\s*(\[|\{.*[\[{,]\s*\n\s+\S|\{\s*\n)")  # an array, or an object that its line leaves open
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]\ufeff]*")


def rows(file: Location) -> Iterator[Row]:
    with open_text(file) as text:
        spread = _SPREAD.match(text.read(4096))
    with open_text(file) as text:
        if not spread:
            yield from _lines(text, file)
            return
        for number, (item, source) in enumerate(_items(text, file), 1):
            yield _row(f"item {number}", item, source, file)


def _lines(text: TextIO, file: Location) -> Iterator[Row]:
    for number, line in enumerate(lines(text, file), 1):
        if line := line.strip(" \t\n,\ufeff"):  # files that were joined have byte-order marks inside
            try:
                yield _row(f"line {number}", _decoder.decode(line), line, file)
            except json.JSONDecodeError:
                yield Row(f"line {number}", {}, BadRow("row that is not valid JSON"))
            except RecursionError:
                raise too_deep(f"Line {number} of {file}") from None


def _items(text: TextIO, file: Location) -> Iterator[tuple[Any, str]]:
    """Yields each item and its JSON text, from a buffer that grows only while an item is cut short by its end."""
    buffer = ""
    at = lines_before = open_arrays = 0
    at_end = False
    while not at_end:
        more = text.read(max(CHUNK, len(buffer) - at))
        at_end = not more
        lines_before += buffer.count("\n", 0, at)
        buffer = buffer[at:] + more
        at = 0
        while between := _BETWEEN_ITEMS.match(buffer, at):
            at = between.end()
            open_arrays += between[0].count("[") - between[0].count("]")
            if open_arrays > MAX_DEPTH:
                raise too_deep(_item_at(buffer, at, lines_before, file))
            if at == len(buffer):
                break
            try:
                item, end = _decoder.raw_decode(buffer, at)
            except RecursionError:
                raise too_deep(_item_at(buffer, at, lines_before, file)) from None
            except json.JSONDecodeError as error:
                is_cut_short = error.msg.startswith("Unterminated") or len(buffer) - error.pos < 16
                if is_cut_short and len(buffer) - at > MAX_ROW:
                    raise too_large(_item_at(buffer, at, lines_before, file)) from None
                if is_cut_short and not at_end:
                    break
                line = lines_before + error.lineno
                raise BadInput(f"{file} is not valid JSON ({error.msg}): correct line {line}.") from None
            yield item, buffer[at:end]
            at = end
    if open_arrays:
        raise BadInput(f"{file} is not valid JSON (its brackets do not match): export it again.")


def _item_at(buffer: str, at: int, lines_before: int, file: Location) -> str:
    line = lines_before + buffer.count("\n", 0, at) + 1
    return f"The item at line {line} of {file}"


def _row(place: str, item: Any, source: str, file: Location) -> Row:
    if len(source) > MAX_ROW:
        raise too_large(f"{place.capitalize()} of {file}")
    if source.count("[") + source.count("{") > MAX_DEPTH and _depth(item) > MAX_DEPTH:
        raise too_deep(f"{place.capitalize()} of {file}")
    return Row(place, item) if isinstance(item, dict) else Row(place, {}, BadRow("row that is not a JSON object"))


def _depth(item: Any) -> int:
    depth, level = 0, [item]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
    return depth
