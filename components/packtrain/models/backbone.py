"""One frozen model, and the named LoRA adapters that take turns on it."""

import copy
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from packtrain.errors import BadInput, loading
from packtrain.examples import Example
from packtrain.models import attention, hardware, shortcuts
from packtrain.models.families import family_of, window
from packtrain.models.packing import Row, pack
from packtrain.settings.steps import LoraSettings, Precision


def load_pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """`from_pretrained`, except that weights that are missing are an error and not made up at random."""
    with loading(f"The model in {folder}"):
        model, found = kind.from_pretrained(folder, trust_remote_code=False, output_loading_info=True, **options)
    if missing := found["missing_keys"]:
        raise BadInput(f"The model in {folder} lacks weights such as {min(missing)}: give a whole checkpoint.")
    return model


class Backbone:
    def __init__(self, folder: Path, precision: Precision) -> None:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if getattr(config, "activation_function", None) == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel
        self.device = hardware.device()
        self.budget = hardware.token_budget()
        self.family, self.window = family_of(config.to_dict()), window(config.to_dict())
        self.model = load_pretrained(
            AutoModelForCausalLM,
            folder,
            config=config,
            dtype=hardware.number_format(precision),
            attn_implementation=attention.IMPLEMENTATION,
            device_map=self.device,
        )
        self.model.requires_grad_(False).eval()  # and it stays so: dropout is off everywhere
        shortcuts.install(self.model)
        self.head: Tensor = self.model.get_output_embeddings().weight
        self._peft: Any = None
        self._active: str | None = None
        self._switching = threading.Lock()  # lanes ask for the same adapter at the same time

    def add_adapter(self, name: str, lora: LoraSettings, seed: int) -> None:
        config = LoraConfig(
            r=lora.rank,
            lora_alpha=lora.alpha,
            target_modules=list(lora.targets or self.family.default_targets),
            fan_in_fan_out=self.family.transposed_weights,
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            if self._peft is None:
                self._peft = get_peft_model(self.model, config, name)
            else:
                self._peft.add_adapter(name, config)
        self._switch(name)

    def load_adapter(self, name: str, folder: Path) -> None:
        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self.model, folder, name, is_trainable=True)
        else:
            self._peft.load_adapter(folder, name, is_trainable=True)
        self._switch(name)

    def save_adapter(self, name: str, folder: Path) -> None:
        """In peft's own format."""
        config = copy.copy(self._peft.peft_config[name])
        config.base_model_name_or_path = None  # a path on this machine
        config.target_modules = sorted(config.target_modules)
        config.save_pretrained(folder)
        weights = get_peft_model_state_dict(self._peft, adapter_name=name, save_embedding_layers=False)
        save_file(weights, folder / "adapter_model.safetensors")

    def adapter_parameters(self, name: str) -> list[torch.nn.Parameter]:
        return [weight for path, weight in self.model.named_parameters() if f".{name}." in path]

    def pack(self, examples: Iterable[Example]) -> list[Row]:
        return pack(examples, self.budget, self.device)

    def hidden(self, adapter: str | None, ids: Tensor, positions: Tensor, attend: attention.Attend) -> Tensor:
        """ids, positions: [batch, tokens]. Returns the last layer's states. No adapter is the frozen model.

        Changing adapter freezes the last one, so finish its backward pass first.
        """
        with self._switching:
            if adapter != self._active:
                self._switch(adapter)
        output = self.model.base_model(input_ids=ids, position_ids=positions, use_cache=False, attend=attend)
        states: Tensor = output.last_hidden_state
        return states

    def read(self, adapter: str | None, row: Row, places: Tensor, attend: attention.Attend | None = None) -> Tensor:
        """The last layer's states at some places of a packed row: [places, width]."""
        with shortcuts.reading_only(places.unique()):
            return self.hidden(adapter, row.ids[None], row.positions[None], attend or row.attention)[0, places]

    def _switch(self, adapter: str | None) -> None:
        self._peft.base_model.set_adapter([adapter] if adapter else [])
        self._active = adapter
