"""Rows in JSON Lines, in an array, or as objects spread over lines. None is ever whole in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from packtrain.data.drop_stats import MAX_DEPTH, MAX_ROW, BadRow, too_deep, too_large
from packtrain.data.readers.streams import Row, lines, open_text
from packtrain.errors import BadInput
from packtrain.store.location import Location

CHUNK = 1 << 20

# An answer such as 1.50 stays as it was typed, and pandas writes NaN for an empty cell.
_decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_SPREAD = re.compile(r"\s*(\[|\{.*[\[{,]\s*\n\s+\S|\{\s*\n)")  # an array, or an object that its line leaves open
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]\ufeff]*")


def rows(file: Location) -> Iterator[Row]:
    with open_text(file) as text:
        spread = _SPREAD.match(text.read(4096))
    with open_text(file) as text:
        yield from _items(text, file) if spread else _lines(text, file)


def _lines(text: TextIO, file: Location) -> Iterator[Row]:
    for number, line in enumerate(lines(text, file), 1):
        if line := line.strip(" \t\n,\ufeff"):  # files that were joined have byte-order marks inside
            try:
                yield _row(f"line {number}", _decoder.decode(line), line, file)
            except json.JSONDecodeError:
                yield Row(f"line {number}", {}, BadRow("row that is not valid JSON"))
            except RecursionError:
                raise too_deep(f"Line {number} of {file}") from None


def _items(text: TextIO, file: Location) -> Iterator[Row]:
    window = _Window(text, file)
    number = 0
    while window.skip_to_item():
        number += 1
        yield _row(f"item {number}", *window.take_item(), file)


class _Window:
    """The part of the text that is being read."""

    def __init__(self, text: TextIO, file: Location) -> None:
        self._text, self._file = text, file
        self._buffer, self._at, self._lines_before, self._open_arrays = "", 0, 0, 0

    def skip_to_item(self) -> bool:
        while True:
            between = _BETWEEN_ITEMS.match(self._buffer, self._at)
            assert between
            self._at = between.end()
            self._open_arrays += between[0].count("[") - between[0].count("]")
            if self._open_arrays > MAX_DEPTH:
                raise too_deep(self._here())
            if self._at < len(self._buffer):
                return True
            if not self._read_more():
                if self._open_arrays:
                    raise BadInput(f"{self._file} is not valid JSON (its brackets do not match): export it again.")
                return False

    def take_item(self) -> tuple[Any, str]:
        while True:
            try:
                start = self._at
                item, self._at = _decoder.raw_decode(self._buffer, start)
                return item, self._buffer[start : self._at]
            except RecursionError:
                raise too_deep(self._here()) from None
            except json.JSONDecodeError as error:
                self._read_past(error)

    def _read_past(self, error: json.JSONDecodeError) -> None:
        """The item may only be cut short by the end of the window."""
        line = self._lines_before + error.lineno
        at_the_end = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 16
        if at_the_end and len(self._buffer) - self._at > MAX_ROW:
            raise too_large(self._here())
        if not (at_the_end and self._read_more()):
            raise BadInput(f"{self._file} is not valid JSON ({error.msg}): correct line {line}.") from None

    def _read_more(self) -> bool:
        kept = self._buffer[self._at :]
        more = self._text.read(max(CHUNK, len(kept)))
        self._lines_before += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = kept + more, 0
        return bool(more)

    def _here(self) -> str:
        line = self._lines_before + self._buffer.count("\n", 0, self._at) + 1
        return f"The item at line {line} of {self._file}"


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
