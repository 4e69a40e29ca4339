"""Reading a model from a folder, with transformers' own code and no other."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from torch import nn
from transformers.pytorch_utils import Conv1D

from packtrain.config.sections import Precision
from packtrain.distributed import hardware
from packtrain.errors import BadInput, Failure, is_out_of_memory, loading
from packtrain.models.hf.families import family_of, tolerates_bfloat16

LARGE_MODEL_BYTES = 2**26

_NEVER_CALLED = ("dt_proj",)  # Mamba reads its weight, so an adapter on it would learn nothing


def load_model(folder: Path, **options: Any) -> Any:
    """Load a language model, frozen and with dropout off."""
    config = _config(folder)
    model = load_pretrained(_auto_class(config), folder, config=config, **options)
    # A checkpoint's own settings would change what is sampled, and saving refuses many a published one.
    model.generation_config = hf.GenerationConfig()
    return model.requires_grad_(False).eval()


def load_meta_model(folder: Path) -> Any:
    """Build the model on the meta device, with no weights."""
    config = _config(folder)
    with loading(f"The model in {folder}"), torch.device("meta"):
        return _auto_class(config).from_config(config, trust_remote_code=False)


def precision_for(folder: Path, asked: Precision) -> Precision:
    return "float32" if asked == "auto" and not tolerates_bfloat16(_config(folder).to_dict()) else asked


def load_pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """Call `from_pretrained`, but refuse missing weights instead of initializing them at random."""
    hardware.avoid_cudnn_attention()
    options["ignore_mismatched_sizes"] = True  # transformers' own error names no weight
    with loading(f"The model in {folder}"):
        model, found = kind.from_pretrained(folder, trust_remote_code=False, output_loading_info=True, **options)
    if missing := found["missing_keys"]:
        raise BadInput(f"The model in {folder} lacks weights such as {min(missing)}: give a whole checkpoint.")
    if mismatched := found["mismatched_keys"]:
        name, stored, expected = min(mismatched)
        raise BadInput(
            f"The model in {folder} has a {name} of shape {list(stored)}, where its config.json asks for "
            f"{list(expected)}: give the config that was saved with these weights."
        )
    return model


def linear_layers(model: Any) -> dict[str, Any]:
    """Map each linear layer's path to it, without the LM head."""
    head = model.get_output_embeddings()
    modules = model.named_modules()
    return {path: layer for path, layer in modules if isinstance(layer, nn.Linear | Conv1D) and layer is not head}


def layer_names(model: Any) -> list[str]:
    names = (path.rpartition(".")[2] for path in linear_layers(model))
    return list(dict.fromkeys(name for name in names if not name.isdigit() and name not in _NEVER_CALLED))


@contextmanager
def explain_oom(folder: Path, advice: str) -> Iterator[None]:
    if sum(file.stat().st_size for file in folder.glob("*.safetensors")) > LARGE_MODEL_BYTES:
        gc.collect()  # a model's modules refer to each other, so only this frees one that is done with
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise Failure(f"The model in {folder} does not fit in the device's memory: {advice}.") from None


def _config(folder: Path) -> Any:
    with loading(f"The config in {folder}"):
        kind = hf.PreTrainedConfig.get_config_dict(folder)[0].get("model_type")
    if kind not in hf.CONFIG_MAPPING:
        raise BadInput(
            f"transformers has no model of type `{kind}`, and a model's own code is not run: choose another."
        )
    with loading(f"The config in {folder}"):
        config = hf.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    config.update(dict(family_of(config.to_dict()).overrides))
    if getattr(config, "activation_function", None) == "gelu_new":
        config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel
    return config


def _auto_class(config: Any) -> Any:
    kind: Any = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    if type(config) not in kind._model_mapping:
        raise BadInput(
            f"transformers has no language model of type `{config.model_type}`: choose a causal one or a T5."
        )
    if config.is_encoder_decoder and getattr(config, "decoder_start_token_id", None) is None:
        raise BadInput("The model's config.json has no `decoder_start_token_id`: add it.")
    return kind
