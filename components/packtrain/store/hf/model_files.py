"""Which of a folder's or a hub repository's files make a model, or a PEFT adapter."""

from collections.abc import Collection
from fnmatch import fnmatch

from packtrain.errors import BadInput
from packtrain.json_files import ADAPTER_CONFIG

VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken")
INDEXES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
WEIGHT_FORMATS = ("model*.safetensors", "pytorch_model*.bin")  # the first that a model has is used
ADAPTER_FORMATS = ("adapter_model.safetensors", "adapter_model.bin")

_PROMPTING = (
    *("generation_config.json", "chat_template.*", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json"),
    *("merges.txt", "bpe.codes", *VOCABULARIES),
)
MODEL_SMALL_FILES = ("config.json", "*.index.json", *_PROMPTING)
ADAPTER_SMALL_FILES = (ADAPTER_CONFIG, *_PROMPTING)


def is_adapter(names: Collection[str]) -> bool:
    """Tell an adapter from a whole model, beside whose weights an adapter's files are leftovers."""
    return ADAPTER_CONFIG in names and not matching(names, *WEIGHT_FORMATS, *INDEXES)


def needed(names: Collection[str], place: str) -> list[str]:
    """Pick the files that count, and refuse a folder that lacks some."""
    if is_adapter(names):
        if not (weights := weights_among(names, ADAPTER_FORMATS)):
            raise BadInput(f"The adapter {place} has no weights: give a folder with {ADAPTER_FORMATS[0]}.")
        return matching(names, *ADAPTER_SMALL_FILES, *weights)
    if "config.json" not in names:
        raise BadInput(
            f"There is no model at {place}: give a folder with a config.json or an {ADAPTER_CONFIG}, or a hub name."
        )
    if not matching(names, *VOCABULARIES):
        raise BadInput(f"{place} has no tokenizer: save the model's tokenizer into it.")
    if not (weights := weights_among(names, WEIGHT_FORMATS)):
        raise BadInput(f"{place} has no weights: give a folder with model.safetensors.")
    return matching(names, *MODEL_SMALL_FILES) + weights


def weights_among(names: Collection[str], formats: Collection[str]) -> list[str]:
    return next(filter(None, (matching(names, pattern) for pattern in formats)), [])


def is_small(path: str) -> bool:
    """Tell whether a file is fetched without the weights. An adapter's own are, as they may resize the vocabulary."""
    return bool(matching([path.rpartition("/")[2]], *MODEL_SMALL_FILES, ADAPTER_CONFIG, *ADAPTER_FORMATS))


def matching(names: Collection[str], *patterns: str) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
