"""Which files hold data, going by their names."""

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


def is_about_data(path: str) -> bool:
    """Metadata, a README or a licence. `license_questions.jsonl` is none of them."""
    is_notice = path.rpartition("/")[2].upper().startswith(("README", "LICENSE", "LICENCE"))
    return bool(_METADATA.fullmatch(path)) or (is_notice and _format(path) not in _RECORDS)


def data_files(paths: Iterable[str]) -> list[str]:
    """Text beside records is taken for notes."""
    formats = {path: _format(path) for path in paths if not is_about_data(path)}
    records = [path for path in formats if formats[path] in _RECORDS]
    return records or [path for path in formats if formats[path] in _TEXT]


def in_one_format(paths: list[str]) -> list[str]:
    """The data files in the commonest format, and no compressed copy of any."""
    distinct = {_COMPRESSION.sub("", path): path for path in sorted(paths, reverse=True)}.values()
    counts = Counter(_format(path) for path in distinct)
    commonest = max((*_RECORDS, *_TEXT), key=lambda ending: counts[ending])
    return [path for path in distinct if _format(path) == commonest]


def _format(path: str) -> str | None:
    plain = _COMPRESSION.sub("", path).lower()
    return next((ending for ending in (*_RECORDS, *_TEXT) if plain.endswith(ending)), None)
