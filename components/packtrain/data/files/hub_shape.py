"""One split of one subset, from a folder that is laid out as datasets on the Hugging Face Hub are."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

from packtrain.data.files import hub
from packtrain.data.files.dataset_card import (
    CARD,
    DEFAULT_SPLIT,
    DEFAULT_SUBSET,
    Subset,
    declared_files,
    inside,
    read_subsets,
)
from packtrain.data.files.file_names import data_files, in_one_format
from packtrain.errors import BadInput
from packtrain.store.location import Location

_KEYWORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev"},
    "test": {"test", "testing", "eval", "evaluation"},
}
_DELIMITER = re.compile(r"[-_ ./0-9]")
_SHARD = re.compile(r"(?P<folder>data/)?(?P<split>\w[\w.]*)-\d{5}-of-\d{5}[^/]*")


def choose_files(folder: Location, paths: list[str], split: str | None, subset: str | None) -> list[str]:
    """Of `paths`, which are the folder's files from there, the data to read."""
    subsets = read_subsets(folder / CARD) if CARD in paths else None
    is_shaped = subsets is not None or hub.is_pinned(folder) or any(map(_is_shard, data_files(paths)))
    if not (is_shaped or split or subset):
        return _less_the_test_split(data_files(paths))
    chosen = _choose_subset(folder, subsets or {DEFAULT_SUBSET: Subset("", {})}, subset)
    split = split or DEFAULT_SPLIT
    if chosen.patterns:
        _check_choice(folder, "split", split, chosen.patterns)
        return declared_files(chosen, split, paths, folder / CARD)
    files = _named_files(folder, chosen, split, paths)
    return in_one_format(files) if is_shaped else files


def _less_the_test_split(files: list[str]) -> list[str]:
    """In an ordinary folder, `test.jsonl` is no training data if `train.jsonl` lies beside it."""
    splits = _splits_by_name(files)
    others = {path for paths in splits.values() for path in paths}.difference(splits.get(DEFAULT_SPLIT, files))
    return [path for path in files if path not in others]


def _is_shard(path: str) -> bool:
    """Outside `data/` it must name a known split, since other tools number their output in the same way."""
    shard = _SHARD.fullmatch(path)
    return bool(shard and (shard["folder"] or _keyword_splits(shard["split"])))


def _choose_subset(folder: Location, subsets: dict[str, Subset], name: str | None) -> Subset:
    if name:
        _check_choice(folder, "subset", name, subsets)
        return subsets[name]
    marked = [name for name, subset in subsets.items() if subset.is_default]
    defaults = marked or [name for name in subsets if name == DEFAULT_SUBSET] or list(subsets)
    if len(defaults) > 1:
        raise BadInput(f"{folder} has several subsets and no default: set `subset` to one of {_listing(subsets)}.")
    return subsets[defaults[0]]


def _named_files(folder: Location, subset: Subset, split: str, paths: list[str]) -> list[str]:
    """The split's files, where the card does not list them."""
    prefix = f"{inside(subset.folder, '.', folder / CARD)}/".removeprefix("./")
    files = data_files(path.removeprefix(prefix) for path in paths if path.startswith(prefix))
    if not files:
        return []
    splits = _splits_by_name(files)
    _check_choice(folder, "split", split, splits)
    return [prefix + path for path in splits[split]]


def _splits_by_name(paths: list[str]) -> dict[str, list[str]]:
    """The first rule that places any file decides, and the files that it does not place are in no split."""
    rules: tuple[Callable[[str], list[str]], ...] = (
        _shard_splits,
        lambda path: _keyword_splits(path.rpartition("/")[0]),
        lambda path: _keyword_splits(path.rpartition("/")[2]),
    )
    for splits_of in rules:
        splits = defaultdict(list)
        for path in paths:
            for split in splits_of(path):
                splits[split].append(path)
        if splits:
            return splits
    return {DEFAULT_SPLIT: paths}


def _shard_splits(path: str) -> list[str]:
    shard = _SHARD.fullmatch(path)
    return [shard["split"]] if shard and shard["folder"] else []


def _keyword_splits(text: str) -> list[str]:
    return [split for split, keywords in _KEYWORDS.items() if keywords.intersection(_DELIMITER.split(text))]


def _check_choice(folder: Location, key: str, name: str, choices: Collection[str]) -> None:
    if name not in choices:
        raise BadInput(f"{folder} has no {key} `{name}`: set `{key}` to one of {_listing(choices)}.")


def _listing(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))
