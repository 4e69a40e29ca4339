"""Which container a file is, from its name and its first bytes."""

import codecs
import re
from typing import Literal

from packtrain.data.readers.streams import open_bytes, suffix
from packtrain.errors import BadInput
from packtrain.store.location import Location

Container = Literal["posts", "parquet", "json", "table", "text"]

_BY_SUFFIX: dict[str, Container] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".txt", ".text", ".md", ""), "text"),
    ".parquet": "parquet",
    ".xml": "posts",
}
_ARCHIVES = {".zip": "zip", ".tar": "tar", ".tgz": "tar"}


def container_of(file: Location) -> Container:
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
