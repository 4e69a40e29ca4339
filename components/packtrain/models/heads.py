"""The two things that a backbone and an adapter can be: a policy, or a scorer."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from packtrain.config.sections import LoraConfig
from packtrain.models import full_finetune
from packtrain.models.backbone import Backbone
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.ops.logprobs import target_logprobs

_HEAD_FILE = "score_head.safetensors"


@dataclass(frozen=True)
class Policy:
    """Gives tokens their probabilities. With no adapter it is the frozen model itself."""

    backbone: Backbone
    adapter: str | None = None

    @classmethod
    def new(cls, backbone: Backbone, lora: LoraConfig, seed: int) -> "Policy":
        backbone.adapters.add("policy", lora, seed)
        return cls(backbone, "policy")

    def logprobs(self, row: PackedBatch, temperature: float = 1.0) -> Tensor:
        """Of the row's answer tokens: [targets]."""
        return target_logprobs(self.hidden_states(row), self.backbone.engine.lm_head, row.targets, temperature)

    def hidden_states(self, row: PackedBatch) -> Tensor:
        """Those from which the head predicts the row's answer tokens: [targets, width]."""
        self.backbone.flop_counter.head(len(row.targets))
        return self.backbone.read(self.adapter, row, row.logits_indices)

    def parameters(self) -> list[nn.Parameter]:
        return self.backbone.adapters.parameters(self.adapter) if self.adapter else []

    def save(self, folder: Path) -> None:
        assert self.adapter, "the frozen model has nothing to save"
        self.backbone.adapters.save(self.adapter, folder)


class FullFinetunePolicy(Policy):
    """The model itself learns, with no adapter. Its backbone is not frozen."""

    def parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.model.parameters())

    def save(self, folder: Path) -> None:
        full_finetune.save_weights(self.backbone.model, folder)


@dataclass(frozen=True)
class Scorer:
    """Gives text a number: a reward model, a trained judge, or PPO's value model."""

    backbone: Backbone
    adapter: str
    head: nn.Linear  # always float32

    @classmethod
    def new(cls, backbone: Backbone, lora: LoraConfig, seed: int) -> "Scorer":
        backbone.adapters.add("reward", lora, seed)
        width = backbone.dims.width
        # Small, because a trained model's states have a few huge features that would swamp the first steps.
        weight = torch.randn(1, width, generator=torch.Generator().manual_seed(seed)) / width
        return cls(backbone, "reward", _head(backbone, {"weight": weight, "bias": torch.zeros(1)}))

    @classmethod
    def load(cls, backbone: Backbone, folder: Path, adapter: str = "reward") -> "Scorer":
        backbone.adapters.load(adapter, folder)
        return cls(backbone, adapter, _head(backbone, load_file(folder / _HEAD_FILE)))

    def scores(self, row: PackedBatch) -> Tensor:
        """One for each answer, read at its last token: [answers]."""
        return self._read(row, row.answer_ends)

    def values(self, row: PackedBatch) -> Tensor:
        """One for the state before each answer token: [targets]."""
        return self._read(row, row.logits_indices)

    def parameters(self) -> list[nn.Parameter]:
        return [*self.backbone.adapters.parameters(self.adapter), *self.head.parameters()]

    def save(self, folder: Path) -> None:
        self.backbone.adapters.save(self.adapter, folder)
        save_file(self.head.state_dict(), folder / _HEAD_FILE)

    def _read(self, row: PackedBatch, places: Tensor) -> Tensor:
        numbers: Tensor = self.head(self.backbone.read(self.adapter, row, places).float())
        return numbers.squeeze(1)


def _head(backbone: Backbone, weights: dict[str, Tensor]) -> nn.Linear:
    head = nn.Linear(backbone.dims.width, 1, device=backbone.device)
    head.load_state_dict(weights)
    return head
