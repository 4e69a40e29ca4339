"""The two scorers: the reward that PPO optimizes, and the judge that the gate asks."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from packtrain.config.endpoints import check_endpoint
from packtrain.config.keys import Config, ModelRef, key
from packtrain.config.sections import FitConfig
from packtrain.config.specs.sft import MERGE_SFT
from packtrain.config.step_spec import TEMPLATE_KEYS, TRAINING_KEYS, Artifact, Step, StepSpec
from packtrain.errors import BadInput

_TRAINED_JUDGE_READS = ("model", "template", *TRAINING_KEYS)


@dataclass(frozen=True)
class RewardConfig(FitConfig):
    model: ModelRef | None = None
    """A classifier or an LLM, as for `judge.model`, in place of a trained reward model. It may not be the judge."""
    label: str | None = None
    """The classifier's good label. The log-odds are not rescaled, so `ppo.kl` must suit them."""
    function: str | None = None
    """[A function](../guides/verifiable-rewards.md), as `FILE.py:FUNCTION` or `MODULE:FUNCTION`, in place of either."""
    timeout: float = key(600.0, affects_result=False, gt=0, le=86_400)
    """Seconds that `function` may take over one batch, or `endpoint` over one request."""
    rubric: str | None = key(None, only_if_set=True)
    """What makes an answer good, in words. With it, `model` is [an LLM that rates answers](../guides/llm-judge.md)."""
    endpoint: str | None = key(None, only_if_set=True)
    """As `judge.endpoint`. Its key is in `PACKTRAIN_REWARD_API_KEY`."""
    concurrency: int = key(8, affects_result=False, gt=0, le=512)
    """The most requests to `endpoint` at once, over all ranks."""

    def __post_init__(self) -> None:
        _check_llm("reward", self)
        _check_function("reward", self.function)

    @property
    def is_trained(self) -> bool:
        return not (self.model or self.function)


# PPO reads these itself, since the `reward` step is skipped when they are set.
REWARD_SOURCE_KEYS = tuple(f"reward.{each.name}" for each in fields(RewardConfig) if not hasattr(FitConfig, each.name))


@dataclass(frozen=True)
class JudgeConfig(Config):
    model: ModelRef | None = None
    """A text classifier, or with `rubric` an instruct model: a hub name, folder or URI, or its name at `endpoint`."""
    label: str | None = None
    """The classifier's good label, if it has several. The score is that label's log-odds, for the answer alone."""
    function: str | None = key(None, only_if_set=True)
    """As `reward.function`, in place of `model`. With no `model` and no pairs in the data, `null` is that function."""
    rubric: str | None = key(None, only_if_set=True)
    """What makes an answer good, in words. With it, `model` is [an LLM that compares](../guides/llm-judge.md)."""
    endpoint: str | None = key(None, only_if_set=True)
    """An OpenAI-compatible API that serves `model`, as `https://HOST/v1`. Its key is in `PACKTRAIN_JUDGE_API_KEY`."""
    concurrency: int = key(8, affects_result=False, gt=0, le=512)
    """The most requests to `endpoint` at once, over all ranks."""
    timeout: float = key(600.0, affects_result=False, gt=0, le=86_400)
    """Seconds that `function` may take over one batch, or `endpoint` over one request."""
    epochs: float | None = key(None, gt=0)
    """`null` is `reward.epochs`."""
    max_steps: int | None = key(None, gt=0)
    """`null` is `reward.max_steps`."""
    batch_size: int | None = key(None, gt=0)
    """`null` is `reward.batch_size`."""
    learning_rate: float | None = key(None, gt=0)
    """`null` is `reward.learning_rate`."""
    held_out: int | None = key(None, gt=0)
    """`null` is `reward.held_out`."""
    validation: int | None = key(None, ge=0)
    """`null` is `reward.validation`."""
    warmup_ratio: float | None = key(None, ge=0, le=1)
    """`null` is `reward.warmup_ratio`."""
    weight_decay: float | None = key(None, ge=0)
    """`null` is `reward.weight_decay`."""
    max_grad_norm: float | None = key(None, gt=0)
    """`null` is `reward.max_grad_norm`."""

    def __post_init__(self) -> None:
        _check_llm("judge", self)
        _check_function("judge", self.function)

    @property
    def is_trained(self) -> bool:
        return not (self.model or self.function)

    def unused_keys(self) -> Collection[str]:
        training = (f"judge.{each.name}" for each in fields(FitConfig) if each.name != "held_out")
        still_read = {"precision"} if self.model and not self.rubric else set()  # by a classifier
        return () if self.is_trained else {*_TRAINED_JUDGE_READS, *training} - still_read


def function_file(function: str) -> str | None:
    """Give the path or URI in `FILE.py:FUNCTION`. None: it is `MODULE:FUNCTION`."""
    place = function.rpartition(":")[0]
    return place if place.endswith(".py") or "://" in place else None


def _check_function(section: str, function: str | None) -> None:
    if not function:
        return
    place, _, name = function.rpartition(":")
    if not (re.fullmatch(r"[\w.]+", name) and (function_file(function) or re.fullmatch(r"[\w.]+", place))):
        raise BadInput(
            f"`{section}.function` names no function: write FILE.py:FUNCTION or MODULE:FUNCTION, "
            "as in rewards.py:score or packtrain.rewards:exact_match."
        )


def _check_llm(section: str, config: RewardConfig | JudgeConfig) -> None:
    """This is checked as the recipe is read, so that a URL with a secret is never compiled or stored."""
    if config.endpoint is not None:
        check_endpoint(f"{section}.endpoint", config.endpoint)
    elif config.rubric is None:
        return
    if not (config.rubric or "").strip():
        raise BadInput(f"An LLM needs `{section}.rubric`: say in it what makes an answer good.")
    if not config.model:
        raise BadInput(f"`{section}.rubric` is set without `{section}.model`: name the LLM.")
    if config.label:
        raise BadInput(f"`{section}.label` is a classifier's, and `{section}.rubric` an LLM's: keep one.")


def _summary(metrics: Mapping[str, Any]) -> str:
    if "accuracy" not in metrics:
        return "It was not tested on pairs."
    return (
        "Held-out accuracy {accuracy:.1%} on {held_out_pairs:,} pairs. "
        "Always picking the longer answer gets {longer_wins:.1%}."
    ).format_map(metrics)


REWARD = StepSpec(
    name="reward",
    about="Train the reward model on ranked answers.",
    config=RewardConfig,
    run="packtrain.steps.reward:run",
    makes=Artifact.SCORER,
    version=5,
    data="reward",
    starts_from=MERGE_SFT,
    skip_if=lambda config: not config.is_trained,
    title="Reward model",
    unit="pairs",
    summary=_summary,
    charts={"loss": "Reward model loss"},
)
# It starts from the base model and has data of its own, so that it does not share the faults that PPO exploits.
JUDGE = StepSpec(
    name="judge",
    about="Train the judge on data that no other step sees, or adopt a pretrained classifier.",
    config=JudgeConfig,
    run="packtrain.steps.judge:run",
    makes=Artifact.SCORER,
    version=5,
    data="judge",
    reads=_TRAINED_JUDGE_READS,
    title="Judge",
    unit="pairs",
    summary=_summary,
    charts={"loss": "Judge loss"},
)
MERGE_REWARD: Step = StepSpec(
    name="merge-reward",
    about="Merge the reward model into its base, as a plain sequence classifier.",
    run="packtrain.steps.merge_reward:run",
    pool="cpu",
    makes=Artifact.MODEL,
    inputs=(REWARD,),
    reads=("model", "system", *TEMPLATE_KEYS),
)
