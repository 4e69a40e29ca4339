"""The rows of a Stack Exchange `Posts.xml`."""

from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

from packtrain.data.drop_stats import MAX_DEPTH, MAX_ROW, too_deep, too_large
from packtrain.data.readers.streams import Row, open_posts
from packtrain.errors import BadInput
from packtrain.store.location import Location

CHUNK = 1 << 20


def rows(file: Location) -> Iterator[Row]:
    parser = _Parser(file)
    with open_posts(file) as stream:
        while chunk := stream.read(CHUNK):
            yield from parser.feed(chunk)
        yield from parser.feed(b"")


class _Parser:
    def __init__(self, file: Location) -> None:
        self._file, self._depth, self._since_a_row, self._begun = file, 0, 0, False
        self._rows: list[Row] = []
        self._expat = expat.ParserCreate()
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end
        self._expat.StartDoctypeDeclHandler = self._refuse  # before any entity can be declared

    def feed(self, chunk: bytes) -> list[Row]:
        """No bytes are the end of the file."""
        try:
            self._expat.Parse(chunk if self._begun else chunk.lstrip(), not chunk)
        except expat.ExpatError as error:
            raise BadInput(f"{self._file} is broken XML ({error}): unpack or download it again.") from None
        found, self._rows, self._begun = self._rows, [], True
        self._since_a_row = 0 if found else self._since_a_row + len(chunk)
        if self._since_a_row > MAX_ROW:
            raise too_large(self._here())
        return found

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(self._here())
        if tag == "row":
            self._rows.append(Row(f"line {self._expat.CurrentLineNumber}", attributes))

    def _end(self, _tag: str) -> None:
        self._depth -= 1

    def _refuse(self, *_: object) -> NoReturn:
        raise BadInput(f"{self._file} has a DOCTYPE, so it is not a dump's posts: give the site's Posts.xml, unedited.")

    def _here(self) -> str:
        return f"Line {self._expat.CurrentLineNumber} of {self._file}"
