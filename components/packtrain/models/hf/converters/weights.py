"""A checkpoint's tensors under the native family's names, one shard at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from packtrain.errors import BadInput, loading
from packtrain.models.hf.converters.spec import QKV, Layout

_CURE = "choose the checkpoint as its makers publish it."


def write_weights(source: Path, output: Path, layout: Layout) -> None:
    """`output` has its config.json already, which says what tensors there must be."""
    config = AutoConfig.from_pretrained(output)
    with torch.device("meta"):
        awaited = {name: tensor.shape for name, tensor in AutoModelForCausalLM.from_config(config).state_dict().items()}
    places: dict[str, str] = {}
    shards, size = _shards(source), 0
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        tensors = _native_shard(shard, layout, config, awaited)
        save_file(tensors, output / file, {"format": "pt"})
        places |= dict.fromkeys(tensors, file)
        size += sum(tensor.nbytes for tensor in tensors.values())
        del tensors  # before the next shard is read
    if awaited:
        raise BadInput(f"The weights in {source} have nothing for `{next(iter(awaited))}`: {_CURE}")
    index = {"metadata": {"total_size": size}, "weight_map": places}
    (output / "model.safetensors.index.json").write_text(json.dumps(index, indent=2, sort_keys=True))


def _shards(folder: Path) -> list[Path]:
    if shards := sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin")):
        return shards
    raise BadInput(f"{folder} has no weights: give a folder with model.safetensors.")


def _read(shard: Path) -> dict[str, Tensor]:
    with loading(str(shard)):
        if shard.suffix == ".safetensors":
            return load_file(shard)
        return dict(torch.load(shard, map_location="cpu", weights_only=True, mmap=is_zipfile(shard)))


def _native_shard(shard: Path, layout: Layout, config: Any, awaited: dict[str, torch.Size]) -> dict[str, Tensor]:
    """Its tensors are struck off `awaited`."""
    native, stored = {}, _read(shard)
    for name in [name for name in stored if not name.endswith(".inv_freq")]:  # those follow from the config
        tensor = stored.pop(name)
        if not (isinstance(tensor, Tensor) and tensor.is_floating_point()):
            raise BadInput(f"`{name}` in {shard} is not in floating point: choose the model's 16- or 32-bit version.")
        for new_name, part in _native_parts(_renamed(name, layout), tensor, layout, config):
            if new_name not in awaited:
                raise BadInput(f"`{name}` in {shard} has no place in a {config.model_type} model: {_CURE}")
            if awaited.pop(new_name) != part.shape:
                raise BadInput(f"`{name}` in {shard} is not of the shape that config.json gives it: {_CURE}")
            native[new_name] = part.clone(memory_format=torch.contiguous_format)  # safetensors takes no views
    return native


def _renamed(name: str, layout: Layout) -> str:
    for theirs, ours in layout.renamed.items():
        name = re.sub(rf"\b{re.escape(theirs)}\b", ours, name)
    return name


def _native_parts(name: str, tensor: Tensor, layout: Layout, config: Any) -> Iterator[tuple[str, Tensor]]:
    if QKV in name:
        for letter, part in zip("qkv", _split_qkv(tensor, layout, config), strict=True):
            yield name.replace(QKV, f"self_attn.{letter}_proj"), part
    elif name == "lm_head.weight" and layout.unit_head:
        yield name, torch.nn.functional.normalize(tensor.float()).to(tensor.dtype)
    else:
        yield name, tensor


def _split_qkv(fused: Tensor, layout: Layout, config: Any) -> list[Tensor]:
    heads, key_heads = config.num_attention_heads, config.num_key_value_heads
    groups = key_heads if layout.interleaved else 1
    head_size, odd_rows = divmod(len(fused), heads + 2 * key_heads)
    if odd_rows:
        raise BadInput(f"The attention's weights do not fit the heads that config.json gives: {_CURE}")
    sizes = [count // groups * head_size for count in (heads, key_heads, key_heads)]
    return [part.flatten(0, 1) for part in fused.unflatten(0, (groups, -1)).split(sizes, dim=1)]
