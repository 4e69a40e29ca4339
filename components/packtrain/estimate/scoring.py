"""What it costs to score sampled answers, with whatever a reward or a judge is."""

from dataclasses import dataclass, replace

from packtrain.config.step_spec import Step
from packtrain.estimate.context import Context
from packtrain.estimate.load import Load
from packtrain.estimate.roofline import Memory, Roofline
from packtrain.estimate.shape import Shape
from packtrain.models.classifier_batches import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS

RUBRIC_TOKENS = 200  # of the instructions around what an LLM is shown


@dataclass(frozen=True)
class Scoring:
    model: Roofline | None = None  # None: a function or an endpoint, whose time cannot be known
    is_trained: bool = False
    is_llm: bool = False
    reads_prompt: bool = True

    @classmethod
    def of(cls, ctx: Context, scorer: Step) -> "Scoring":
        ref = ctx.plan.reward_ref(scorer)
        if ref.config.is_trained:
            return cls(ctx.frozen(), is_trained=True)
        if not ref.model:
            return cls()
        folder = ctx.folder(ref.model)
        if ref.config.rubric:
            return cls(Roofline(Shape.of_language_model(folder, "auto"), ctx.device, may_shard=False), is_llm=True)
        shape = Shape.of_classifier(folder, ctx.plan.recipe.precision)
        return cls(Roofline(shape, ctx.device, may_shard=False), reads_prompt=not ref.config.label)

    @property
    def own_bytes(self) -> float:
        """The memory that it takes beside the run's model, on which a trained scorer is an adapter."""
        return self.model.weight_bytes if self.model and not self.is_trained else 0

    @property
    def loading_seconds(self) -> float:
        return self.model.loading_seconds if self.model else 0

    @property
    def notes(self) -> list[str]:
        return [] if self.model else ["The time that a function or an endpoint takes to score is not counted."]

    def seconds(self, answered: Load) -> float:
        if not (self.model and answered.answers):
            return 0
        if self.is_trained:
            return self.model.forward_seconds(answered, has_logits=False)
        answer = answered.targets / answered.answers
        prompt = (answered.tokens - answered.targets) / answered.examples
        if self.is_llm:
            shown = Load.sampled([round(RUBRIC_TOKENS + prompt + answer)], [1])
            return self.model.forward_seconds(shown * answered.answers)
        row = Load.sampled([round(prompt) if self.reads_prompt else 0], [max(1, round(answer))])  # no prompt is shared
        return self.model.forward_seconds(row * answered.answers, has_logits=False)

    def memory(self, longest: int, beside: float = 0) -> Memory:
        """Give the memory while it scores, with `beside` bytes of other models."""
        if not self.model:
            return Memory(0, 0)
        model = replace(self.model, beside=beside)
        if self.is_trained or self.is_llm:
            return model.decoding_memory(1, [longest], 0)
        fixed = model.decoding_memory(1, [1], 0).least
        per_token = model.itemsize * model.shape.dims.activation_size  # of one layer, with no KV cache
        batch = max(longest, GPU_BATCH_TOKENS if model.device.is_gpu else CPU_BATCH_TOKENS)
        return Memory(fixed + batch * per_token, fixed + longest * per_token)
