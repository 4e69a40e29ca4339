"""A model's sizes, from its config alone: it is built on the meta device, as a step does before it shards."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packtrain.config.sections import LoraConfig, Precision
from packtrain.models.classifier import classifier_precision, load_meta_classifier
from packtrain.models.hf.dims import ModelDims, shape_of
from packtrain.models.hf.families import family_of, lora_targets
from packtrain.models.hf.loading import layer_names, linear_layers, load_meta_model, precision_for


@dataclass(frozen=True)
class Shape:
    dims: ModelDims
    parameters: int
    linear_parameters: int  # in the layers that quantization converts
    idle_parameters: int  # in the experts that a token is not sent to
    adapter_parameters: int
    largest_tensor: int
    precision: Precision
    is_fused: bool  # it has the fused forward

    @classmethod
    def of_language_model(cls, folder: Path, precision: Precision, lora: LoraConfig | None = None) -> "Shape":
        model = load_meta_model(folder)
        family = family_of(model.config.to_dict())
        targets = lora_targets(family, layer_names(model), lora.targets) if lora else ()
        layers = linear_layers(model)
        named = [layer for path, layer in layers.items() if path.rpartition(".")[2] in targets]  # none: `all-linear`
        adapter = lora.rank * sum(sum(shape_of(layer)) for layer in named or layers.values()) if lora else 0
        return cls._of(model, precision_for(folder, precision), adapter, bool(family.fused))

    @classmethod
    def of_classifier(cls, folder: Path, precision: Precision) -> "Shape":
        model = load_meta_classifier(folder)
        return cls._of(model, classifier_precision(model, precision), 0, False)

    @classmethod
    def _of(cls, model: Any, precision: Precision, adapter: int, is_fused: bool) -> "Shape":
        sizes = [weight.numel() for weight in model.parameters()]
        linear = sum(layer.weight.numel() for layer in linear_layers(model).values())
        chosen = getattr(model.config.get_text_config(), "num_experts_per_tok", None)
        experts = [
            weight for name, weight in model.named_parameters() if chosen and weight.ndim == 3 and "expert" in name
        ]
        active = sum(weight[0].numel() * chosen for weight in experts)
        dims = ModelDims.of(model)
        dims = dims._replace(layer_params=dims.layer_params + active // dims.num_layers)
        idle = sum(weight.numel() for weight in experts) - active
        return cls(dims, sum(sizes), linear, idle, adapter, max(sizes), precision, is_fused)

    def with_layers(self, count: int) -> "Shape":
        share = count / self.dims.num_layers
        in_layers = self.dims.num_layers * self.dims.layer_params + self.idle_parameters
        return replace(
            self,
            dims=self.dims._replace(num_layers=count),
            parameters=self.parameters - round((1 - share) * in_layers),
            linear_parameters=round(share * self.linear_parameters),
            idle_parameters=round(share * self.idle_parameters),
            adapter_parameters=round(share * self.adapter_parameters),
        )
