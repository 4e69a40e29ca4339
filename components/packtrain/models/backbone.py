"""One frozen model, ready to compute packed rows under any of its adapters."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from packtrain.errors import BadInput, Failure, loading
from packtrain.examples import Example
from packtrain.models import hardware, lanes, stock
from packtrain.models.adapters import Adapters
from packtrain.models.attention import Attend, Tokens
from packtrain.models.engine import Engine
from packtrain.models.families import family_of, window
from packtrain.models.memory import Allowance, is_out_of_memory
from packtrain.models.packing import Row, pack
from packtrain.models.self_check import choose_paths
from packtrain.models.sizes import Meter
from packtrain.settings.steps import Precision

LARGE_MODEL_BYTES = 2**26


def load_pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """`from_pretrained`, except that weights that are missing are an error and not made up at random."""
    with loading(f"The model in {folder}"):
        model, found = kind.from_pretrained(folder, trust_remote_code=False, output_loading_info=True, **options)
    if missing := found["missing_keys"]:
        raise BadInput(f"The model in {folder} lacks weights such as {min(missing)}: give a whole checkpoint.")
    return model


@contextmanager
def _room_for_a_model(folder: Path) -> Iterator[None]:
    if sum(file.stat().st_size for file in folder.glob("*.safetensors")) > LARGE_MODEL_BYTES:
        gc.collect()  # a model's modules refer to each other, so only this frees one that is done with
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise Failure(f"The model in {folder} does not fit in the device's memory: choose a larger device.") from None


class Backbone:
    def __init__(self, folder: Path, precision: Precision) -> None:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if getattr(config, "activation_function", None) == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel
        self.device, self.dtype = hardware.device(), hardware.number_format(precision)
        self.family, self.window = family_of(config.to_dict()), window(config.to_dict())
        options = {"dtype": self.dtype, "attn_implementation": stock.IMPLEMENTATION, "device_map": self.device}
        with _room_for_a_model(folder):
            self.model = load_pretrained(AutoModelForCausalLM, folder, config=config, **options)
            self.model.requires_grad_(False).eval()  # and it stays so: dropout is off everywhere
            self.engine = Engine(self.model, self.family.layout)
            choose_paths(self.engine)
        self.sizes = self.engine.sizes
        self.adapters, self.meter = Adapters(self.model, self.family), Meter(self.sizes)
        self.memory = Allowance.of(self.sizes, self.dtype.itemsize, self.engine.spare_bytes, self.device.type == "cpu")

    def pack(self, examples: Iterable[Example], in_order: bool = True) -> list[Row]:
        return pack(examples, self.memory.budget, self.device, lanes.count(self.device), in_order)

    def over_rows(self, compute: Callable[[Row], Tensor], examples: Sequence[Example]) -> Tensor:
        """The results for all the examples, in their order, from rows as large as will fit."""
        return self.memory.fitting(lambda: lanes.join_rows(compute, self.pack(examples)))

    def read(self, adapter: str | None, row: Row, places: Tensor, attend: Attend | None = None) -> Tensor:
        """The last layer's states at some places of a packed row: [places, width]."""
        self.meter.layers(len(row.ids), row.segments.links, len(places))
        recompute = torch.is_grad_enabled() and not self.memory.keeps(len(row.ids), sum(row.segments.keys))
        tokens = Tokens(row.ids, row.positions, attend or self.engine.attention(row.segments), places, recompute)
        return self.engine.under(adapter)(tokens)
