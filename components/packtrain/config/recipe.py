"""The whole recipe, and the values that follow from it."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from packtrain.config.sections import (
    Config,
    DistillConfig,
    DpoConfig,
    EvaluateConfig,
    FitConfig,
    JudgeConfig,
    LoraConfig,
    PpoConfig,
    Precision,
    Quantization,
    RewardConfig,
    SamplingConfig,
    SftConfig,
    TemplateName,
    bounded,
)

Stage = Literal["sft", "reward", "judge", "ppo", "evaluate"]
SAME_DATA_AS: dict[str, Stage] = {"dpo": "reward", "distill": "sft"}

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"  # it becomes a folder in the store


@dataclass(frozen=True)
class Source(Config):
    uri: str = field(metadata={"min_length": 1})
    """A file, folder or glob: a path, or any fsspec URI."""
    use: tuple[Literal[Stage, "dpo", "distill"], ...] | None = bounded(None, min_length=1)
    """The [stages that it feeds](../data.md#splits), or `evaluate` alone. `null` is all that it can."""
    format: str | None = None
    """Its [layout](../formats.md). `null` is recognised from the fields."""
    columns: dict[str, str | None] | tuple[str, ...] | None = None
    """[Role → field](../formats.md#fields), or as a list the header that a table lacks."""
    group: str | None = bounded(None, min_length=1)
    """A field, such as a ticket or a customer, whose rows stay on one side of the split."""
    weight: float | None = bounded(None, gt=0, le=1000)
    """How often an epoch has each question, up to 1,000. `null` is 1, and 0.5 is one half, always the same."""
    limit: int | None = bounded(None, gt=0)
    """Its first so many rows, in its paths' order. Of a dump or flat OpenAssistant file, questions, once read."""
    min_score: float | None = None
    """For [rated answers](../formats.md#rated-answers). `null` is the mean of its scores."""
    split: str | None = bounded(None, min_length=1)
    """Of a [dataset in the hub's shape](../data.md#the-hugging-face-hub). `null` is `train`."""
    subset: str | None = bounded(None, min_length=1)
    """Likewise. `null` is the default one."""


@dataclass(frozen=True)
class Recipe(Config):
    format_version: Literal[1] = 1
    """The version of this format."""
    name: str = bounded("model", pattern=NAME_PATTERN)
    """The model's name in the store: up to 63 letters, digits, dots, dashes and underscores."""
    pipeline: Literal["stackllama", "sft", "dpo", "distill"] = "stackllama"
    """[Which steps run](../recipe.md#pipelines)."""
    model: str = bounded("HuggingFaceTB/SmolLM2-135M", min_length=1)
    """A hub name, with `@revision` or not, a folder or a URI: see [Models](../models.md)."""
    seed: int = bounded(0, ge=0, lt=2**32)
    """For initial weights, order and sampling. It does not move the splits."""
    data: tuple[Source, ...] = ()
    """[Sources](../data.md): each a path, or [`{uri, use, ...}`](#a-source)."""
    system: str | None = None
    """The system prompt for every prompt that has none, in training and in the saved model."""
    template: TemplateName = "auto"
    """See [Templates](../data.md#templates)."""
    max_length: int = bounded(1024, ge=8)
    """Tokens in a prompt and one answer, or in a row of text, for every training step but PPO."""
    precision: Precision = "auto"
    """`auto` is bfloat16 only where the hardware has it. Adapters are always float32."""
    quantization: Quantization | None = None
    """How the frozen model is [held while adapters learn](../models.md#quantized-bases)."""
    checkpoint_every: int = bounded(100, gt=0)
    """Optimizer steps, or PPO's batches, between [checkpoints](../retraining.md#when-a-step-is-killed)."""
    promote: Literal["auto", "manual"] = "auto"
    """With `manual`, a model that passes the gate waits as a [candidate](../retraining.md#the-registry)."""
    trackers: tuple[Literal["tensorboard", "mlflow", "wandb"], ...] = ()
    """See [Trackers](../trackers.md)."""
    private_samples: bool = True
    """With `false`, [the platform's copy of the report](../retraining.md#what-leaves-the-store) has samples too."""
    lora: LoraConfig = field(default_factory=LoraConfig)
    sft: SftConfig = field(default_factory=SftConfig)
    reward: RewardConfig = field(default_factory=RewardConfig)
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    ppo: PpoConfig = field(default_factory=PpoConfig)
    dpo: DpoConfig = field(default_factory=DpoConfig)
    distill: DistillConfig = field(default_factory=DistillConfig)
    evaluate: EvaluateConfig = field(default_factory=EvaluateConfig)

    def flat(self) -> dict[str, object]:
        """Each value under its key as `--set` spells it."""
        flat: dict[str, object] = {}
        for key, value in asdict(self).items():
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        return flat

    @property
    def max_prompt_tokens(self) -> int:
        return self._ppo.max_prompt_tokens or self.max_length // 2

    @property
    def sampling(self) -> SamplingConfig:
        """How the model is evaluated, and so how it is served."""
        own, ppo = self.evaluate, self._ppo
        return SamplingConfig(own.max_new_tokens or ppo.max_new_tokens, own.temperature or ppo.temperature)

    @property
    def _ppo(self) -> PpoConfig:
        return self.ppo if self.pipeline == "stackllama" else PpoConfig()

    @property
    def judge_fit(self) -> FitConfig:
        """`reward`'s settings, under those that `judge` gives."""
        inherited = {key: getattr(self.reward, key) for key in asdict(FitConfig())}
        own = {key: value for key, value in asdict(self.judge).items() if key in inherited and value}
        if "epochs" in own:  # or an inherited `max_steps` would override them
            own.setdefault("max_steps", None)
        return FitConfig(**inherited | own)
