"""A file's content, whatever it is packed in."""

import io
import lzma
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from errno import ENOSPC
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, TextIO

from fsspec.compression import compr
from fsspec.utils import infer_compression

from packtrain.data.drop_stats import MAX_ROW, BadRow, too_large
from packtrain.errors import BadInput, first_line
from packtrain.store.location import Location


class Row(NamedTuple):
    place: str
    fields: Mapping[str, Any]
    problem: BadRow | None = None

    @property
    def is_empty(self) -> bool:
        """As a spreadsheet leaves some."""
        return not self.problem and all(value in (None, "") for value in self.fields.values())


def suffix(file: Location) -> str:
    """What its name says that it is, once it is decompressed."""
    name = PurePosixPath(file.name.lower())
    return (PurePosixPath(name.stem) if _compression(file) else name).suffix


@contextmanager
def open_bytes(file: Location) -> Iterator[IO[bytes]]:
    with _explaining(file), file.open() as stream:
        yield compr[_compression(file)](stream, mode="rb")


@contextmanager
def open_text(file: Location) -> Iterator[TextIO]:
    with open_bytes(file) as stream:
        yield io.TextIOWrapper(stream, encoding="utf-8-sig")


def lines(text: TextIO, file: Location) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW + 1), ""), 1):
        if len(line) > MAX_ROW:
            raise too_large(f"Line {number} of {file}")
        yield line


def posts_in_7z(file: Location) -> str:
    with _archive(file) as archive:
        names: list[str] = [name for name in archive.getnames() if name.lower().endswith("posts.xml")]
    if len(names) != 1:
        raise BadInput(f"{file} should hold one Posts.xml, and holds {len(names)}: unpack it, and give its files.")
    return names[0]


@contextmanager
def open_posts(file: Location) -> Iterator[IO[bytes]]:
    """From an archive, the posts are unpacked into a file with no name, so that no path in it is ever used."""
    if suffix(file) != ".7z":
        with open_bytes(file) as stream:
            yield stream
        return
    name = posts_in_7z(file)
    with tempfile.TemporaryFile() as unpacked:
        with _archive(file) as archive:
            archive.extract(targets=[name], factory=_Into(unpacked))
        unpacked.seek(0)
        yield unpacked


class _Into(NamedTuple):
    """As py7zr wants a destination."""

    target: IO[bytes]

    def create(self, _name: str) -> IO[bytes]:
        return open(self.target.fileno(), "wb", buffering=0, closefd=False)


@contextmanager
def _archive(file: Location) -> Iterator[Any]:
    from py7zr import SevenZipFile, exceptions

    with _explaining(file), file.open() as stream:
        try:
            with SevenZipFile(io.BufferedReader(stream)) as archive:  # type: ignore[type-var]
                yield archive
        except exceptions.PasswordRequired:
            raise BadInput(f"{file} needs a password: unpack it, and give its Posts.xml.") from None
        except exceptions.ArchiveError as error:
            raise OSError(type(error).__name__) from None


def _compression(file: Location) -> str | None:
    found: str | None = infer_compression(file.name.lower())
    return None if found == "zip" else found  # which may hold several files


@contextmanager
def _explaining(file: Location) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text: save it in UTF-8.") from None
    except Exception as error:
        damaged = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError) or "Zstd" in type(error).__name__
        if not damaged or getattr(error, "errno", None) == ENOSPC:
            raise
        raise BadInput(f"{file} cannot be read ({first_line(error)}): copy or download it again.") from None
