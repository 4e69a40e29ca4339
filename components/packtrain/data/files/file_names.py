"""Tells from their names which files hold data."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
# The best first. Of a dump's tables, only the posts are data.
_RECORDS = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", "posts.xml", ".7z")
_TEXT = (".txt", ".md")
# What `datasets` and Spark write beside the data.
_METADATA = re.compile(
    r"(.*/)?((dataset_infos?|dataset_dict|state|config)\.json|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+)"
    r"|(.*/)?(_temporary|_spark_metadata)(/.*)?"
)
_SHARD = re.compile(r"(?P<folder>data/)?(?P<split>\w[\w.]*)-\d{5}-of-\d{5}[^/]*")
_TRAIN = {"train", "training"}
_TEST = {"validation", "valid", "val", "dev", "test", "testing", "eval", "evaluation"}


def is_metadata(path: str) -> bool:
    """A README or a licence counts as metadata, but `license_questions.jsonl` does not."""
    is_notice = path.rpartition("/")[2].upper().startswith(("README", "LICENSE", "LICENCE"))
    return bool(_METADATA.fullmatch(path)) or (is_notice and _file_type(path) not in _RECORDS)


def data_files(paths: Iterable[str]) -> list[str]:
    """Text beside records is taken for notes."""
    types = {path: _file_type(path) for path in paths if not is_metadata(path)}
    records = [path for path in types if types[path] in _RECORDS]
    return records or [path for path in types if types[path] in _TEXT]


def in_one_file_type(paths: list[str]) -> list[str]:
    """Keeps the files of the commonest type, and no compressed copy of any."""
    distinct = {_COMPRESSION.sub("", path): path for path in sorted(paths, reverse=True)}.values()
    counts = Counter(_file_type(path) for path in distinct)
    commonest = max((*_RECORDS, *_TEXT), key=lambda ending: counts[ending])
    return [path for path in distinct if _file_type(path) == commonest]


def is_split_shard(path: str) -> bool:
    """Outside `data/` a shard must name a known split, since other tools number their output in the same way."""
    shard = _SHARD.fullmatch(path)
    return bool(shard and (shard["folder"] or _words(shard["split"]) & (_TRAIN | _TEST)))


def without_test_files(paths: list[str]) -> list[str]:
    """In an ordinary folder, `test.jsonl` is no training data if `train.jsonl` lies beside it."""
    for part in (posixpath.dirname, posixpath.basename):  # folders' names decide, if any names a split
        train = {path for path in paths if _words(part(path)) & _TRAIN}
        test = {path for path in paths if _words(part(path)) & _TEST}
        if train or test:
            return [path for path in paths if not train or path in train or path not in test]
    return paths


def _words(name: str) -> set[str]:
    return set(re.split(r"[-_ ./0-9]", name))


def _file_type(path: str) -> str | None:
    plain = _COMPRESSION.sub("", path).lower()
    return next((ending for ending in (*_RECORDS, *_TEXT) if plain.endswith(ending)), None)
