"""Damage to a model's files that shows without torch, and without reading the weights."""

import json
import zipfile
from collections.abc import Callable, Collection
from typing import IO

from packtrain.errors import BadInput
from packtrain.store.hf.model_files import ADAPTER_FORMATS, INDEXES, VOCABULARIES, is_small, matching
from packtrain.store.location import Location

_LFS_POINTER = b"version https://git-lfs"
_MAX_POINTER_BYTES = 1024
_ZIP = b"PK\x03\x04"  # how a `.bin` begins
_PICKLE = b"\x80"  # how it began before torch 1.6
_MAX_HEADER_BYTES = 10**8  # safetensors' own limit


def check_files(folder: Location, names: Collection[str]) -> None:
    """Refuse Git LFS pointers, truncated weights and missing shards, among those of `names` that get loaded."""
    unread = matching(names, *VOCABULARIES, "merges.txt") if "tokenizer.json" in names else []
    for name in names:
        if is_small(name) and (name == "tokenizer.json" or name not in unread):
            _refuse_pointer(folder / name)
    for name in loaded_weights(str(folder), names, lambda index: (folder / index).read()):
        _refuse_pointer(folder / name)
        _refuse_truncated(folder / name)


def loaded_weights(place: str, names: Collection[str], read: Callable[[str], bytes]) -> list[str]:
    """Name the weight files that transformers or peft would choose, all of which must be there."""
    choices = ("model.safetensors", INDEXES[0], "pytorch_model.bin", INDEXES[1], *ADAPTER_FORMATS)
    first = next((name for name in choices if name in names), None)
    if first is None:
        raise BadInput(f"{place} has neither model.safetensors nor an index of its shards: copy the whole model again.")
    if first not in INDEXES:
        return [first]
    content = read(first)
    try:
        shards = sorted(set(json.loads(content)["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BadInput(f"{place}/{first} is damaged: copy the model again.") from None
    if missing := [shard for shard in shards if shard not in names]:
        raise BadInput(f"{place} lacks {missing[0]}, a shard that {first} names: copy the whole model again.")
    return shards


def _refuse_pointer(file: Location) -> None:
    if file.size() < _MAX_POINTER_BYTES and file.read().startswith(_LFS_POINTER):
        raise BadInput(f"{file} is a Git LFS pointer, not the file itself: run `git lfs pull` in the model's clone.")


def _refuse_truncated(file: Location) -> None:
    size = file.size()
    with file.open() as stream:
        is_whole = _safetensors_size(stream) == size if file.name.endswith(".safetensors") else _is_whole_bin(stream)
    if not is_whole:
        raise BadInput(f"{file} is truncated or damaged, at {size:,} bytes: copy the model again.")


def _safetensors_size(stream: IO[bytes]) -> int | None:
    """Work out the file's size from its header, if that can be read."""
    length = int.from_bytes(stream.read(8), "little")
    header = stream.read(length) if length <= _MAX_HEADER_BYTES else b""
    try:
        ends = [entry["data_offsets"][1] for key, entry in json.loads(header).items() if key != "__metadata__"]
        return 8 + length + int(max(ends, default=0))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _is_whole_bin(stream: IO[bytes]) -> bool:
    """Look for the directory at a zip's end. Only loading can tell whether the older format is whole."""
    opening = stream.read(len(_ZIP))
    return zipfile.is_zipfile(stream) if opening == _ZIP else opening.startswith(_PICKLE)
