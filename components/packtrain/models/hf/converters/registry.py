"""A checkpoint's config.json as its native family's. It imports no torch, so that `plan` starts at once."""

from collections.abc import Mapping
from typing import Any

from packtrain.errors import BadInput
from packtrain.models.hf.converters.baichuan import BAICHUAN
from packtrain.models.hf.converters.chatglm import CHATGLM
from packtrain.models.hf.converters.internlm import INTERNLM, INTERNLM2
from packtrain.models.hf.converters.qwen import QWEN
from packtrain.models.hf.converters.spec import Converter

_CONVERTERS = {"baichuan": BAICHUAN, "chatglm": CHATGLM, "internlm": INTERNLM, "internlm2": INTERNLM2, "qwen": QWEN}


def converter_for(config: Mapping[str, Any]) -> Converter | None:
    """Return None for a model that needs no conversion."""
    return _CONVERTERS.get(str(config.get("model_type")))


def native_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Translate the config to transformers 4's keys, which version 5 reads too."""
    converter = converter_for(config)
    if converter is None:
        return dict(config)
    if config.get("quantization_config") or config.get("quantization_bit"):
        raise BadInput("The model's weights are quantized: choose its 16- or 32-bit version.")
    try:
        native = converter.config(config)
    except KeyError as missing:
        raise BadInput(f"The model's config.json has no `{missing.args[0]}`: add it.") from None
    # Written out, since the native families' defaults are other models' values.
    native |= {"tie_word_embeddings": False, "pad_token_id": None}
    if dtype := config.get("torch_dtype") or config.get("dtype"):
        native["torch_dtype"] = dtype
    return native
