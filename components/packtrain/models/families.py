"""What is particular to each model family. It imports no torch, so that `plan` starts at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from packtrain.errors import BadInput


class Family(NamedTuple):
    layers: tuple[str, ...]  # the linear layers that LoRA may target
    default_targets: tuple[str, ...]
    window_key: str
    layout: str  # which of `lean.LAYOUTS` reads its weights
    transposed_weights: bool = False


_LLAMA = Family(
    ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"),
    ("q_proj", "v_proj"),
    "max_position_embeddings",
    "llama",
)

FAMILIES = {
    "gpt2": Family(("c_attn", "c_proj", "c_fc"), ("c_attn",), "n_positions", "gpt2", transposed_weights=True),
    "llama": _LLAMA,
    "mistral": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
}


def family_of(config: Mapping[str, Any]) -> Family:
    kind = config.get("model_type")
    if kind not in FAMILIES:
        raise BadInput(f"The model is of type `{kind}`: choose one of type {', '.join(FAMILIES)}.")
    if config.get("quantization_config"):
        raise BadInput("The model's weights are quantized: choose its 16- or 32-bit version.")
    return FAMILIES[kind]


def window(config: Mapping[str, Any]) -> int:
    """The most tokens in one sequence. Our attention does not slide, so a sliding window is the limit."""
    positions = config.get(family_of(config).window_key)
    if not positions:
        raise BadInput(f"The model's config.json has no `{family_of(config).window_key}`: add it.")
    sliding = config.get("sliding_window") if config.get("use_sliding_window", True) else None
    return int(min(positions, sliding or positions))
