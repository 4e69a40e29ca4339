"""Opens a file, decompressed, and detects its type."""

import codecs
import io
import lzma
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from errno import ENOSPC
from pathlib import PurePosixPath
from typing import IO, Any, Literal, NamedTuple, TextIO

from fsspec.compression import compr
from fsspec.utils import infer_compression

from packtrain.data.drop_stats import MAX_ROW, BadRow, too_large
from packtrain.errors import BadInput, first_line
from packtrain.store.location import Location

FileType = Literal["posts", "parquet", "json", "table", "text"]

_BY_SUFFIX: dict[str, FileType] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".txt", ".text", ".md", ""), "text"),
    ".parquet": "parquet",
    ".xml": "posts",
}
_ARCHIVES = {".zip": "zip", ".tar": "tar", ".tgz": "tar"}


class Row(NamedTuple):
    place: str
    fields: Mapping[str, Any]
    problem: BadRow | None = None

    @property
    def is_empty(self) -> bool:
        """Spreadsheets leave rows with nothing in them."""
        return not self.problem and all(value in (None, "") for value in self.fields.values())


def suffix(file: Location) -> str:
    """Returns the suffix of its name without that of a compression."""
    name = PurePosixPath(file.name.lower())
    return (PurePosixPath(name.stem) if _compression(file) else name).suffix


@contextmanager
def open_bytes(file: Location) -> Iterator[IO[bytes]]:
    with explaining_damage(file), file.open() as stream:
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


def file_type(file: Location) -> FileType:
    """Tells it from the file's name and its first bytes."""
    if suffix(file) == ".7z":
        return "posts"
    if kind := _ARCHIVES.get(suffix(file)):
        raise BadInput(f"{file} is an archive: unpack it, or name the files in it, as in '{kind}://*.jsonl::{file}'.")
    with open_bytes(file) as stream:
        opening = stream.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    named = _BY_SUFFIX.get(suffix(file))
    if not opening:
        raise BadInput(f"{file} is empty: leave it out, or export it again.")
    if opening.startswith(b"version https://git-lfs"):
        raise BadInput(f"{file} is only a Git LFS pointer: fetch its content with `git lfs pull`.")
    if re.match(rb'\[?\s*\{\s*"', opening):
        return "json"
    if opening.startswith(b"PAR1"):
        return "parquet"
    if opening.startswith(b"<?xml") or (opening.startswith(b"<") and named == "json"):
        return "posts"
    if named is None:
        raise BadInput(f"{file} is of a kind that is not read: give JSON, JSON Lines, Parquet, CSV, TSV or .txt.")
    return named


def _compression(file: Location) -> str | None:
    found: str | None = infer_compression(file.name.lower())
    return None if found == "zip" else found  # which may hold several files


@contextmanager
def explaining_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text: save it in UTF-8.") from None
    except Exception as error:
        damaged = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError) or "Zstd" in type(error).__name__
        if not damaged or getattr(error, "errno", None) == ENOSPC:
            raise
        raise BadInput(f"{file} cannot be read ({first_line(error)}): copy or download it again.") from None
