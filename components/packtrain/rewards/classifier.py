"""A pretrained text classifier as the source of rewards."""

from typing import Any

from packtrain.errors import BadInput
from packtrain.rewards.source import FetchModel, RewardRef, ScoreFunction
from packtrain.store.hf.peft_config import MERGE_IT
from packtrain.store.location import Location

KEY = "model"


def pin(section: str, config: Any) -> str | None:
    return None  # the plan pins every model that a key names


def columns(section: str, config: Any) -> dict[str, bool]:
    return {}


def validate(ref: RewardRef) -> None:
    assert ref.model
    named = f"`{ref.section}.model` {ref.model.source}"
    if ref.model.base:
        raise BadInput(f"{named} is an adapter, not a whole classifier: {MERGE_IT}.")
    config = ref.model.config()
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
        raise BadInput(f"{named} is not a text classifier: name one that is, or give an LLM a `{ref.section}.rubric`.")
    labels = list(config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).values())
    if len(labels) > 1 and ref.config.label not in labels:
        raise BadInput(f"`{ref.section}.label` must name the classifier's good label: choose from {', '.join(labels)}.")


def load(ref: RewardRef, fetch: FetchModel, run_folder: Location, cache: Location) -> ScoreFunction:
    from packtrain.rewards.fitted_classifier import FittedClassifier

    assert ref.model
    return FittedClassifier(fetch(ref.model), ref.config.label, ref.precision)
