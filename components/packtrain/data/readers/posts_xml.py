"""Streams the rows of a Stack Exchange `Posts.xml`, bare or in a .7z archive."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import IO, Any, NoReturn
from xml.parsers import expat

from packtrain.data.drop_stats import MAX_DEPTH, MAX_ROW, too_deep, too_large
from packtrain.data.readers.streams import Row, explaining_damage, open_bytes, suffix
from packtrain.errors import BadInput
from packtrain.store.location import Location

CHUNK = 1 << 20


def rows(file: Location) -> Iterator[Row]:
    parser = _Parser(file)
    with _extracted(file) if suffix(file) == ".7z" else open_bytes(file) as stream:
        yield from parser.feed(chunk := stream.read(CHUNK).lstrip())
        while chunk:
            yield from parser.feed(chunk := stream.read(CHUNK))


def check(file: Location) -> None:
    """Refuses a file that holds no posts, without extracting an archive."""
    if suffix(file) == ".7z":
        with _archive(file) as archive:
            _posts_in(archive, file)
    elif (first := next(rows(file), None)) is None:
        raise BadInput(f"{file} is XML with no <row> of posts: give a Stack Exchange site's Posts.xml.")
    elif "PostTypeId" not in first.fields:
        raise BadInput(f"{file} is XML but not a dump's posts: give the site's Posts.xml.")


class _Parser:
    def __init__(self, file: Location) -> None:
        self._file = file
        self._depth = self._bytes_since_row = 0
        self._rows: list[Row] = []
        self._expat = expat.ParserCreate()
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.StartDoctypeDeclHandler = self._refuse  # before any entity can be declared

    def feed(self, chunk: bytes) -> list[Row]:
        """An empty chunk ends the file."""
        self._rows = []
        try:
            self._expat.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            raise BadInput(f"{self._file} is broken XML ({error}): unpack or download it again.") from None
        self._bytes_since_row = 0 if self._rows else self._bytes_since_row + len(chunk)
        if self._bytes_since_row > MAX_ROW:
            raise too_large(f"Line {self._expat.CurrentLineNumber} of {self._file}")
        return self._rows

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(f"Line {self._expat.CurrentLineNumber} of {self._file}")
        if tag == "row":
            self._rows.append(Row(f"line {self._expat.CurrentLineNumber}", attributes))

    def _end(self, _tag: str) -> None:
        self._depth -= 1

    def _refuse(self, *_: object) -> NoReturn:
        raise BadInput(f"{self._file} has a DOCTYPE, so it is not a dump's posts: give the site's Posts.xml, unedited.")


@contextmanager
def _extracted(file: Location) -> Iterator[IO[bytes]]:
    """Extracts the posts into a file with no name, so that no path in the archive is ever used."""
    with tempfile.TemporaryFile() as posts:
        factory = SimpleNamespace(create=lambda _name: open(posts.fileno(), "wb", buffering=0, closefd=False))  # noqa: SIM115
        with _archive(file) as archive:
            archive.extract(targets=[_posts_in(archive, file)], factory=factory)
        posts.seek(0)
        yield posts


def _posts_in(archive: Any, file: Location) -> str:
    names: list[str] = [name for name in archive.getnames() if name.lower().endswith("posts.xml")]
    if len(names) != 1:
        raise BadInput(f"{file} should hold one Posts.xml, and holds {len(names)}: unpack it, and give its files.")
    return names[0]


@contextmanager
def _archive(file: Location) -> Iterator[Any]:
    from py7zr import SevenZipFile, exceptions

    with explaining_damage(file), file.open() as stream:
        try:
            with SevenZipFile(io.BufferedReader(stream)) as archive:  # type: ignore[type-var]
                yield archive
        except exceptions.PasswordRequired:
            raise BadInput(f"{file} needs a password: unpack it, and give its Posts.xml.") from None
        except exceptions.ArchiveError as error:
            raise OSError(type(error).__name__) from None
