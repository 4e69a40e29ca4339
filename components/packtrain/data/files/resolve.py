"""Resolves a source's URI to its files."""

import glob

from packtrain.data.files import hub
from packtrain.data.files.file_names import is_metadata
from packtrain.errors import BadInput
from packtrain.progress import say
from packtrain.store.location import DEFAULT_STORE, Location

FILES_NAMED = 5


def find_files(uri: str, split: str | None = None, subset: str | None = None) -> list[Location]:
    """Returns the file itself, a folder's data files, or what a glob matches. A hub dataset is pinned to a commit."""
    place = Location.of(hub.pin(uri))
    if place.is_folder():
        files = _in_folder(place, split, subset)
    else:
        files = [place] if place.is_file() else _matching(place)
        if split or subset:
            key = "split" if split else "subset"
            raise BadInput(f"`{key}` chooses among a folder's files, and {uri} is no folder: remove it, or give one.")
    return sorted({file.path: file for file in files}.values(), key=lambda file: file.path)


def content_id(file: Location) -> str:
    """Returns 64 hex digits that change with the content. A file on the hub is not downloaded for them."""
    return hub.listed_id(file) if hub.is_pinned(file) else file.checksum()


def can_change(file: Location) -> bool:
    return not hub.is_pinned(file)


def _in_folder(folder: Location, split: str | None = None, subset: str | None = None) -> list[Location]:
    paths = [path for file in folder.walk() if not _is_hidden(path := _path_from(folder, file))]
    if not (chosen := hub.choose_files(folder, paths, split, subset)):
        raise BadInput(
            f"The folder {folder} has no JSON, Parquet, CSV, TSV, Posts.xml, .7z or text file to read: name the files."
        )
    if skipped := sorted(path for path in set(paths) - set(chosen) if not is_metadata(path)):
        more = f" and {len(skipped) - FILES_NAMED:,} more" if len(skipped) > FILES_NAMED else ""
        say(f"  Passed over in {folder}: {', '.join(skipped[:FILES_NAMED])}{more}")
    return [folder / path for path in chosen]


def _matching(pattern: Location) -> list[Location]:
    base = _fixed_part(pattern)
    if any("**" in part and part != "**" for part in _path_from(base, pattern).split("/")):
        raise BadInput(f"{pattern} has a `**` inside a name: write it as `**/*`.")
    paths = [(match, _path_from(base, match)) for match in base.glob(pattern.path.removeprefix(base.path))]
    matches = [match for match, path in paths if not (_is_hidden(path) or is_metadata(path))]
    if not matches:
        raise BadInput(f"There is no data at {pattern}: correct the path, or write {hub.HUB_URI} for a hub dataset.")
    return [file for match in matches for file in (_in_folder(match) if match.is_folder() else [match])]


def _fixed_part(place: Location) -> Location:
    """Returns what comes before the pattern. A folder whose name holds brackets is no pattern."""
    while glob.has_magic(place.path) and not place.is_folder():
        place = place.parent
    return place


def _path_from(folder: Location, file: Location) -> str:
    return file.path.removeprefix(folder.path).lstrip("/")


def _is_hidden(path: str) -> bool:
    """Editors keep stale copies under names with a dot, and the default store may lie beside the data."""
    parts = path.removeprefix("./").split("/")  # as tar names the files of `.`
    return any(part.startswith(".") or part == DEFAULT_STORE for part in parts)
