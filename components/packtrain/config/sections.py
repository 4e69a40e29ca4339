"""One small class of settings for each step.

These are plain dataclasses, so that training imports without pydantic. `loading` validates them, and finds
their bounds in the fields' metadata. The text under each field goes into docs/reference/recipe.md.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Precision = Literal["auto", "float32", "bfloat16"]
Quantization = Literal["int8", "nf4"]
TeacherQuantization = Literal["int8", "nf4", "fp8"]
TemplateName = Literal["auto", "chat", "question-answer", "plain"]


def bounded(default: Any, **bounds: object) -> Any:
    return field(default=default, metadata=bounds)


class Config:
    __pydantic_config__: ClassVar[dict[str, object]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }


@dataclass(frozen=True)
class LoraConfig(Config):
    rank: int = bounded(16, gt=0)
    """Of every adapter in the run."""
    alpha: int = bounded(32, gt=0)
    """An adapter's update is scaled by `alpha / rank`."""
    targets: tuple[str, ...] | None = bounded(None, min_length=1)
    """Layer names. `null` is the [family's default](../models.md)."""


@dataclass(frozen=True)
class FitConfig(Config):
    """For a step that passes over fixed data: every training step but PPO."""

    epochs: float = bounded(1.0, gt=0)
    """May be a fraction."""
    max_steps: int | None = bounded(None, gt=0)
    """Overrides `epochs`. The metrics give the true number of both."""
    batch_size: int = bounded(32, gt=0)
    """Pairs, or for `sft` and `distill` examples: an answer, a conversation or a row of text. It is global."""
    learning_rate: float = bounded(1e-4, gt=0)
    """The peak."""
    held_out: int = bounded(512, gt=0)
    """The most held-out examples or pairs to measure on."""


@dataclass(frozen=True)
class SftConfig(FitConfig):
    learning_rate: float = bounded(0.0, gt=0)
    """The peak. With `full`, the default is 2e-5."""
    full: bool = False
    """[Train every weight](../models.md#full-fine-tuning), with no adapter."""
    skip: bool = False
    """Later steps start from the recipe's `model` itself."""

    def __post_init__(self) -> None:
        if not self.learning_rate:  # an adapter's rate would make the whole model forget what it knows
            object.__setattr__(self, "learning_rate", 2e-5 if self.full else FitConfig.learning_rate)


@dataclass(frozen=True)
class RewardConfig(FitConfig):
    """With a `model` or a `function`, no reward model is trained."""

    model: str | None = None
    """A ready classifier, as for `judge.model`, in the place of a trained reward model. It may not be the judge."""
    label: str | None = None
    """Its good label. The log-odds are not rescaled, so `ppo.kl` must suit them."""
    function: str | None = None
    """[Your own](../guides/sentiment-tuning.md#your-own-function), as `MODULE:FUNCTION`, in the place of either."""
    timeout: float = bounded(600.0, gt=0, le=86_400)
    """Seconds that `function` may take over one batch. It does not affect the result."""

    @property
    def is_trained(self) -> bool:
        return not (self.model or self.function)


@dataclass(frozen=True)
class DpoConfig(FitConfig):
    learning_rate: float = bounded(2e-5, gt=0)
    beta: float = bounded(0.1, gt=0)
    """The higher, the nearer the model stays to the SFT model."""


@dataclass(frozen=True)
class DistillConfig(FitConfig):
    teacher: str | None = None
    """A hub name, folder or URI. `null` is the recipe's `model`, from which the student starts."""
    teacher_quantization: TeacherQuantization | None = None
    """How the teacher is held. `fp8` needs compute capability 8.9, and has never run on a GPU."""
    layers: int | tuple[int, ...] | None = None
    """Those that the student keeps: a count, spread evenly, or a list of numbers from 0. `null` is all."""
    full: bool = True
    """Every weight learns. `false` trains an adapter."""
    temperature: float = bounded(1.0, gt=0)
    """Of both models' distributions."""


@dataclass(frozen=True)
class JudgeConfig(Config):
    """A ready classifier, or else what a trained judge does not inherit from `reward`."""

    model: str | None = None
    """A text classifier: a hub name, folder or URI. One with a single output reads the prompt too."""
    label: str | None = None
    """Its good label, if it has several. The score is that label's log-odds, for the answer alone."""
    epochs: float | None = bounded(None, gt=0)
    """`null` is `reward.epochs`."""
    max_steps: int | None = bounded(None, gt=0)
    """`null` is `reward.max_steps`."""
    batch_size: int | None = bounded(None, gt=0)
    """`null` is `reward.batch_size`."""
    learning_rate: float | None = bounded(None, gt=0)
    """`null` is `reward.learning_rate`."""
    held_out: int | None = bounded(None, gt=0)
    """`null` is `reward.held_out`."""


@dataclass(frozen=True)
class SamplingConfig(Config):
    max_new_tokens: int = bounded(128, gt=0)
    """The most tokens in an answer."""
    temperature: float = bounded(0.7, gt=0)
    """Of sampling, and of the probabilities that PPO learns from."""
    min_new_tokens: int | None = bounded(None, gt=0)
    """Each prompt's limit is drawn from here to `max_new_tokens`, if that is more. An answer may end sooner."""


@dataclass(frozen=True)
class PpoConfig(SamplingConfig):
    max_steps: int = bounded(500, gt=0)
    """Batches of answers to sample."""
    batch_size: int = bounded(64, gt=0)
    """Prompts in a batch."""
    epochs: int = bounded(2, gt=0)
    """Updates on each batch."""
    learning_rate: float = bounded(1e-5, gt=0)
    """Constant."""
    max_prompt_tokens: int | None = bounded(None, gt=0)
    """`null` is half of `max_length`. With `max_new_tokens` it must fit the model's window."""
    kl: float = bounded(0.05, ge=0)
    """What a nat of distance from the SFT model costs."""
    kl_target: float | None = bounded(None, gt=0)
    """If set, `kl` is steered towards this many nats an answer."""
    advantage: Literal["gae", "group"] = "gae"
    """`gae` trains a value model. With `group`, a prompt's answers are each other's baseline."""
    group_size: int = bounded(4, ge=2)
    """Answers to each prompt, under `advantage: group`."""
    unfinished_penalty: float = bounded(1.0, ge=0)
    """Taken from the score of an answer that does not end. Set 0 if good ones outrun `max_new_tokens`."""

    @property
    def answers_a_prompt(self) -> int:
        return self.group_size if self.advantage == "group" else 1


@dataclass(frozen=True)
class EvaluateConfig(Config):
    prompts: int = bounded(256, gt=0)
    """The most held-out prompts on which to compare the models."""
    max_new_tokens: int | None = bounded(None, gt=0)
    """`null` is PPO's, or in a pipeline without PPO its default."""
    temperature: float | None = bounded(None, gt=0)
    """Likewise. The merged model is saved with both."""
    best_of: int | None = bounded(None, ge=2)
    """Also report the SFT model's [best of so many](../guides/best-of-n.md) answers under the reward."""
