"""A model that stays on disk. Its weights go by the names that they have once transformers has loaded them."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import core_model_loading as conversions

from packtrain import process
from packtrain.models.hf.loading import load_model
from packtrain.models.hf.weight_files import folder_readers, write_shards

Weights = Callable[[str], Tensor]  # by name


@dataclass
class _Source:
    """The keys in the files from which some weights are made: one for one, unless transformers fuses or splits them."""

    names: list[str]
    converter: Any
    patterns: dict[str, str | None] = field(default_factory=dict)  # key → which of the converter's it matches


class LazyModel:
    def __init__(self, folder: Path) -> None:
        # On the meta device transformers reads no weight, but sees that none is missing and notes how it converts them.
        self.outline = load_model(folder, dtype="auto", device_map="meta")
        self._outlines: dict[str, Tensor] = self.outline.state_dict()
        self._largest = max(outline.nbytes for outline in self._outlines.values())
        self._readers = folder_readers(folder)
        self._sources = self._find_sources()
        self._tied: dict[str, str] = {}
        for name, original in self.outline.all_tied_weights_keys.items():
            self._tie(name, original)

    def __contains__(self, name: str) -> bool:
        return self.original(name) in self._sources

    def original(self, name: str) -> str:
        """The one name under which tied weights are kept."""
        return self._tied.get(name, name)

    def read(self, name: str) -> Tensor:
        """In the format that transformers would load it in. It may be a view of the file."""
        if 2 * self._outlines[name].nbytes >= self._largest:
            process.return_freed_memory()
        source = self._sources[name]
        if source.converter is None:
            return self._readers[next(iter(source.patterns))]().to(self._outlines[name].dtype)
        converter = copy.deepcopy(source.converter)
        for key, pattern in source.patterns.items():
            converter.add_tensor(source.names[0], key, pattern, self._readers[key])
        made = converter.convert(source.names[0], model=self.outline, config=self.outline.config)[name]
        weight: Tensor = made[0] if isinstance(made, list) else made
        return weight.to(self._outlines[name].dtype).contiguous()

    def untie(self) -> None:
        """Have `save_with` write each tied weight under its own name."""
        for name, original in self._tied.items():
            self._sources[name] = _Source([name], None, self._sources[original].patterns)
        self._tied = {}

    def resize(self, name: str, shape: torch.Size) -> None:
        """Have `save_with` expect this parameter in another shape."""
        self._outlines[name] = self._outlines[name].new_empty(shape)

    def save_with(self, parameters: Weights, folder: Path) -> None:
        """Write this model's files with other parameters, which come in `outline.dtype`, and its own buffers."""
        buffers = dict(self.outline.named_buffers(remove_duplicate=False))

        def outline_of(name: str) -> Tensor:
            return self._outlines[name] if name in buffers else self._outlines[name].to(self.outline.dtype)

        weights = self._as_in_files(lambda name: self.read(name) if name in buffers else parameters(name))
        write_shards(folder, dict(self._as_in_files(outline_of)), weights)

    def _as_in_files(self, weights: Weights) -> Iterator[tuple[str, Tensor]]:
        """transformers' conversions undone, so that its version 4 and other servers can read the result."""
        kept = [name for name in self._outlines if name in self._sources and name not in self._tied]
        for names in dict.fromkeys(tuple(self._sources[name].names) for name in kept):
            yield from conversions.revert_weight_conversion(self.outline, {at: weights(at) for at in names}).items()

    def _find_sources(self) -> dict[str, _Source]:
        used = self.outline._weight_conversions
        renamings = [item for item in used if isinstance(item, conversions.WeightRenaming)]
        converters = [item for item in used if isinstance(item, conversions.WeightConverter)]
        by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
        prefix, sources = self.outline.base_model_prefix, dict[str, _Source]()
        for key in sorted(self._readers, key=conversions.dot_natural_key):  # experts are stacked in this order
            name, pattern = conversions.rename_source_key(key, renamings, converters, prefix, self._outlines)
            if name not in self._outlines and key in self._outlines:
                name, pattern = key, None
            if name in self._outlines:  # or else it is not loaded, as a text model's vision tower is not
                converter = by_pattern[pattern] if pattern else None
                sources.setdefault(name, _Source(_made_with(name, converter), converter)).patterns[key] = pattern
        return {name: source for source in sources.values() for name in source.names}

    def _tie(self, name: str, original: str) -> None:
        """As transformers does: unless the files have both and they differ, as Flan-T5's head and embeddings do."""
        if name in self._sources and original not in self._sources:
            self._sources[original] = _Source([original], None, self._sources.pop(name).patterns)
        if name not in self._sources or torch.equal(self.read(name), self.read(original)):
            self._tied[name] = original


def _made_with(name: str, converter: Any) -> list[str]:
    """A key that is split is renamed to the first of its parts."""
    if converter is None or len(converter.target_patterns) == 1:
        return [name]
    return [name.replace(converter.target_patterns[0], target) for target in converter.target_patterns]
