"""The subsets that a dataset's README.md declares, and their files."""

import glob
import posixpath
import re
from dataclasses import dataclass
from typing import Any

from fsspec.utils import glob_translate

from packtrain.config.yaml_io import listed, parse_yaml
from packtrain.data.files.file_names import data_files, in_one_format
from packtrain.errors import BadInput
from packtrain.store.location import Location

CARD = "README.md"
DEFAULT_SPLIT = "train"
DEFAULT_SUBSET = "default"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(?:.*?\n)??(?=---\s*$)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Subset:
    folder: str  # from the card's: empty, or with a slash at its end
    patterns: dict[str, list[str]]  # by split; none if the files' names tell their splits
    is_default: bool = False


def read_subsets(card: Location) -> dict[str, Subset] | None:
    """By name. None for a README that is no dataset card."""
    front_matter = _FRONT_MATTER.match(card.read().decode("utf-8-sig", errors="replace"))
    fields = front_matter and parse_yaml(front_matter[0], str(card), numbers_as_text=True)
    if not isinstance(fields, dict):
        return None
    try:
        return {str(item.get("config_name", DEFAULT_SUBSET)): _subset(item) for item in listed(fields.get("configs"))}
    except (AttributeError, KeyError, TypeError):
        raise BadInput(
            f"The `configs` of {card} are malformed: give each a `config_name`, and `data_files` that are paths, "
            "or that each have a `split` and a `path`."
        ) from None


def declared_files(subset: Subset, split: str, paths: list[str], card: Location) -> list[str]:
    """Patterns only pick from `paths`, the folder's own files, so that none can reach another's."""
    named, matched = [], []
    for pattern in subset.patterns[split]:
        if (path := inside(subset.folder, pattern, card)) in paths:
            named.append(path)
        elif glob.has_magic(pattern):
            matched += _matching(inside(glob.escape(subset.folder), pattern, card), paths, card)
        else:
            raise BadInput(f"{card} names {path}, which is not there: add the file, or correct the card.")
    return named + in_one_format(data_files(matched))


def inside(folder: str, path: str, card: Location) -> str:
    """A path of the card's, from the card's folder."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    if "://" in folder + path or joined.partition("/")[0] in ("", ".."):
        # The path is not repeated: a URL may hold a password.
        raise BadInput(f"A path in {card} leads outside its folder: correct the card, or name the files to read.")
    return joined


def _subset(config: dict[str, Any]) -> Subset:
    patterns: dict[str, list[str]] = {}
    for entry in listed(config.get("data_files")):
        for split, paths in _by_split(entry).items():
            patterns.setdefault(str(split), []).extend(path.strip() for path in listed(paths))
    is_default = str(config.get("default")).lower() in ("true", "yes")
    return Subset(posixpath.join(config.get("data_dir") or "", ""), patterns, is_default)


def _by_split(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        return {DEFAULT_SPLIT: entry}
    return {entry["split"]: entry["path"]} if entry.keys() & {"split", "path"} else entry


def _matching(pattern: str, paths: list[str], card: Location) -> list[str]:
    try:
        return list(filter(re.compile(glob_translate(pattern)).match, paths))
    except ValueError:
        raise BadInput(f"{card} has a `**` inside a name ({pattern}): write it as `**/*`.") from None
