"""What a source of rewards is. Planning imports each one, so only its `load` may import torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from packtrain.config.sections import Precision
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.store.location import Location
from packtrain.types import Prompt

ScoreFunction = Callable[[Sequence[Prompt], Sequence[str]], list[float]]  # for one rank's share of the answers
FetchModel = Callable[[PinnedModel], Path]


class RewardRef(NamedTuple):
    """A recipe's `reward` or `judge` section, with what the plan has pinned for it."""

    section: str
    config: Any
    model: PinnedModel | None
    checksum: str | None
    is_current: bool = True  # False for a past run's, whose endpoint may not be the one that today's key is for
    precision: Precision = "auto"  # the run's


class RewardSource(Protocol):
    """A module of this package. `KEY` is the key of the section that chooses it."""

    KEY: str

    def pin(self, section: str, config: Any) -> str | None:
        """Give a checksum of what decides the scores, beside the section's keys and the model that they name."""

    def columns(self, section: str, config: Any) -> dict[str, bool]:
        """Map each field of a row that it reads to whether the data must have it."""

    def validate(self, ref: RewardRef) -> None:
        """Refuse, before any training, what could not be loaded."""

    def load(self, ref: RewardRef, fetch: FetchModel, run_folder: Location, cache: Location) -> ScoreFunction: ...
