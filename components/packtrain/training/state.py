"""All that training changes as it goes, and so all that a checkpoint holds.

No random generator is among it: each draw derives from the seed and the step.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from packtrain.distributed import collectives
from packtrain.distributed.fsdp import full_tensor, gather_to_rank0, is_sharded, scatter_from_rank0
from packtrain.errors import Failure
from packtrain.json_files import HISTORY_FILE
from packtrain.training.hooks import CheckpointStore
from packtrain.types import Metrics

MAX_GRADIENT_NORM = 1.0

_MOMENTS = ("exp_avg", "exp_avg_sq")
_NUMBERS_FILE = "state.json"


def require_finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise Failure("The loss or its gradient is not finite, so no model was stored: lower `learning_rate`.")
    return loss


@dataclass
class History:
    steps: list[Metrics] = field(default_factory=list)

    @property
    def work(self) -> int:
        return int(sum(step["work"] for step in self.steps))

    @property
    def rate(self) -> float:
        """Work a second, without the first step, which warms up."""
        timed = self.steps[1:] or self.steps
        return sum(step["work"] for step in timed) / sum(step["seconds"] for step in timed)

    def save(self, folder: Path) -> None:
        (folder / HISTORY_FILE).write_text(json.dumps(self.steps))


class Optimizer:
    """AdamW with clipping, which never waits for the device."""

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        rate: float,
        schedule: Callable[[int], float] = lambda _: 1.0,
    ) -> None:
        self._parameters, self._rate, self._schedule = parameters, rate, schedule
        self._adam = torch.optim.AdamW(parameters, lr=rate, weight_decay=0.0, fused=True)
        self.updates, self.is_sharded = 0, is_sharded(parameters[0])
        self.health: Tensor | float = 0.0  # finite until training diverges

    def step(self, loss: Tensor | float) -> None:
        norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._adam.param_groups[0]["lr"] = self._rate * self._schedule(self.updates)
        self.updates += 1  # before any weight moves, since a signal's handler tells by it whether one may have
        self._adam.step()
        self._adam.zero_grad()
        # The weights' norm too: with huge ones, a layer's norm overflows to a scale of 0, and the loss stays finite.
        self.health = self.health + 0 * (
            loss + full_tensor(norm) + full_tensor(nn.utils.get_total_norm(self._parameters))
        )

    def tensors(self) -> dict[str, Tensor]:
        """A copy of the weights and their moments, whole, so that any number of ranks can go on from it."""
        tensors: dict[str, Tensor] = {}
        for index, weight in enumerate(self._parameters):
            parts = {"weight": weight} | {name: self._adam.state[weight][name] for name in _MOMENTS}
            tensors |= {f"{index}.{name}": part for name, part in parts.items()}
        return gather_to_rank0(tensors)

    @torch.no_grad()
    def load(self, tensors: Mapping[str, Tensor], updates: int) -> None:
        """Only the first rank has the tensors."""
        saved = self._adam.state_dict()
        for index, weight in enumerate(self._parameters):
            weight.copy_(scatter_from_rank0(tensors.get(f"{index}.weight"), weight))
            moments = {name: scatter_from_rank0(tensors.get(f"{index}.{name}"), weight) for name in _MOMENTS}
            saved["state"][index] = {"step": torch.tensor(float(updates)), **moments}
        self._adam.load_state_dict(saved)
        self.updates = updates


@dataclass(frozen=True)
class TrainState:
    optimizers: Sequence[Optimizer]
    extra: Metrics = field(default_factory=dict)  # other numbers that it keeps, such as the KL coefficient
    history: History = field(default_factory=History)

    @property
    def steps(self) -> int:
        """Those done, which is also the place in the data."""
        return len(self.history.steps)

    @property
    def updates(self) -> list[int]:
        return [optimizer.updates for optimizer in self.optimizers]

    @property
    def is_sharded(self) -> bool:
        return any(optimizer.is_sharded for optimizer in self.optimizers)

    def require_finite(self) -> None:
        """Before a step counts as done, so that no checkpoint holds its weights."""
        require_finite(float(sum(optimizer.health for optimizer in self.optimizers)))

    def snapshot(self) -> Callable[[Path], None]:
        """Writes the state as it is now, however far training has gone by the time that it is called."""
        copies = [optimizer.tensors() for optimizer in self.optimizers]
        numbers = {"updates": self.updates, "controls": dict(self.extra), "history": list(self.history.steps)}

        def write(folder: Path) -> None:
            for index, tensors in enumerate(copies):
                save_file(tensors, folder / f"{index}.safetensors")
            (folder / _NUMBERS_FILE).write_text(json.dumps(numbers))

        return write

    def restore(self, checkpoints: CheckpointStore) -> None:
        """The first rank reads the newest checkpoint, and nothing changes unless it could read every file."""
        numbers: dict[str, Any] = {}
        copies: list[dict[str, Tensor]] = [{}] * len(self.optimizers)

        def read(folder: Path) -> None:
            copies[:] = [load_file(folder / f"{index}.safetensors") for index in range(len(copies))]
            numbers.update(json.loads((folder / _NUMBERS_FILE).read_bytes()))

        if collectives.is_rank0():
            checkpoints.restore(read)
        if found := collectives.broadcast_from_rank0(numbers):
            for optimizer, tensors, updates in zip(self.optimizers, copies, found["updates"], strict=True):
                optimizer.load(tensors, updates)
            self.extra.update(found["controls"])
            self.history.steps[:] = found["history"]
