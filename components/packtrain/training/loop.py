"""The loop that every training step runs, and its optimizer."""

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from packtrain.data.shards import Shard
from packtrain.errors import Failure
from packtrain.examples import Example
from packtrain.models.lanes import compute_rows
from packtrain.models.packing import Row
from packtrain.progress import progress
from packtrain.settings.steps import FitSettings

MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1

Batch = TypeVar("Batch")
Figures = dict[str, float]


class Outcome(NamedTuple):
    """What one step did: its tokens, pairs or episodes, and the figures to plot."""

    work: int
    figures: Figures


class History:
    def __init__(self) -> None:
        self.steps: list[Figures] = []

    @property
    def work(self) -> int:
        return int(sum(step["work"] for step in self.steps))

    @property
    def rate(self) -> float:
        """Work a second, without the first step, which warms up."""
        timed = self.steps[1:] or self.steps
        return sum(step["work"] for step in timed) / sum(step["seconds"] for step in timed)

    def save(self, folder: Path) -> None:
        (folder / "history.json").write_text(json.dumps(self.steps))


class Optimizer:
    """AdamW with clipping, which refuses a step that is not finite."""

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        rate: float,
        schedule: Callable[[int], float] = lambda _: 1.0,
    ) -> None:
        self._parameters = parameters
        self._adam = torch.optim.AdamW(parameters, lr=rate, weight_decay=0.0, foreach=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(self._adam, schedule)

    def step(self, loss: float) -> None:
        norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        require_finite(loss + float(norm))
        self._adam.step()
        self._schedule.step()
        self._adam.zero_grad()


def backpropagate(
    parameters: Sequence[nn.Parameter], rows: Sequence[Row], losses: Callable[[Row], Tensor], count: int
) -> float:
    """Add the gradient of the mean of all `count` losses, however the rows divide them, and return the mean."""

    def differentiate(row: Row) -> tuple[Tensor, Sequence[Tensor]]:
        loss = losses(row).sum() / count
        return loss.detach(), torch.autograd.grad(loss, parameters)

    shares = []
    for _, (loss, gradients) in compute_rows(differentiate, rows):
        shares.append(loss)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
    return float(torch.stack(shares).sum())


def require_finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise Failure("The loss or its gradient is not finite, so nothing was stored: lower `learning_rate`.")
    return loss


def run_steps(label: str, batches: Iterable[Batch], steps: int, learn: Callable[[Batch], Outcome]) -> History:
    history = History()
    with progress(label, steps) as advance:
        for batch in islice(batches, steps):
            started = time.perf_counter()
            work, figures = learn(batch)
            history.steps.append({**figures, "work": work, "seconds": time.perf_counter() - started})
            advance(1, "  ".join(f"{name} {value:.3g}" for name, value in figures.items()))
    return history


def fit(
    parameters: Sequence[nn.Parameter],
    backward: Callable[[list[Example]], Outcome],
    data: Shard,
    settings: FitSettings,
    seed: int,
) -> History:
    """Passes over fixed data. `backward` adds a batch's gradients, and gives its `loss`."""
    steps = settings.max_steps or settings.epochs * math.ceil(data.size / settings.batch_size)
    optimizer = Optimizer(parameters, settings.learning_rate, lambda step: rate_share(step, steps))

    def learn(batch: list[Example]) -> Outcome:
        outcome = backward(batch)
        optimizer.step(outcome.figures["loss"])
        return outcome

    return run_steps("training", data.batches(settings.batch_size, seed), steps, learn)


def rate_share(step: int, steps: int) -> float:
    """A linear warm-up, then half a cosine."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    cosine = (1 + math.cos(math.pi * (step - warm_up) / max(1, steps - warm_up))) / 2
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * cosine
