"""The cost of a step that trains on a fixed dataset: on answers, on pairs or on thumbs."""

from dataclasses import replace
from itertools import chain, islice

from packtrain.config import schedule
from packtrain.config.sections import FitConfig
from packtrain.config.specs import JUDGE
from packtrain.config.specs.distill import DistillConfig
from packtrain.config.step_spec import Artifact, Step
from packtrain.data.splits import Split, unit_of
from packtrain.estimate.context import Context, Cost
from packtrain.estimate.load import Load
from packtrain.estimate.roofline import Roofline
from packtrain.estimate.scoring import Scoring
from packtrain.estimate.shape import Shape
from packtrain.plan.selection import for_selection

DRAWN = 8192  # answers, pairs or thumbs, at most, to find what one has on average


def fit_cost(ctx: Context, step: Step) -> Cost:
    assert step.data
    config = ctx.plan.recipe.judge_fit if step == JUDGE else ctx.section(step, FitConfig)
    config = for_selection(config, step, ctx.sample.metrics)
    split = Split(step.data)
    size = ctx.sample.size(split)
    steps = schedule.optimizer_steps(size, config)
    validated = schedule.validation_size(size, config)
    trained = _units_in(steps, size - validated, config.batch_size)
    unit = _unit_load(ctx, split, config, steps)
    batch = unit * (trained / steps)
    unit_name = unit_of(step.data, ctx.plan.feedback)
    has_logits = step.makes is not Artifact.SCORER
    has_reference = has_logits and unit_name != "answers"

    frozen = _frozen_model(ctx, step, has_reference)
    model = ctx.trained(step, beside=frozen.weight_bytes if frozen else 0)
    held_out = min(config.held_out, ctx.sample.size(Split(step.data, held_out=True)))
    # A loss is measured before and after, and a thumb under two prompts.
    measured = (1 if unit_name == "pairs" else 2) * held_out
    forwards = measured + validated * len(schedule.validation_steps(steps))
    frozen_forwards = trained + held_out if frozen else 0
    if has_reference:  # whose logprobs are kept after the first epoch; thumbs need a KL estimate from both models
        for_kl = trained if unit_name == "thumbs" else 0
        forwards += for_kl
        frozen_forwards = min(trained, size) + measured + for_kl

    seconds = model.loading_seconds + (frozen.loading_seconds if frozen else 0)
    seconds += steps * model.update_seconds(batch, has_logits)
    seconds += forwards * steps / trained * model.forward_seconds(batch, has_logits)
    seconds += frozen_forwards * steps / trained * (frozen or model).forward_seconds(batch)
    memory = model.training_memory(batch, ctx.sample.longest(split), has_logits=has_logits)
    return Cost(seconds, memory, unit.tokens * trained, optimizer_steps=steps, loop_steps=steps)


def adoption_cost(ctx: Context, step: Step) -> Cost:
    """A ready scorer is only tried on the held-out pairs."""
    scoring = Scoring.of(ctx, step)
    examples = ctx.sample.some_examples(Split("reward", held_out=True))[: ctx.plan.recipe.judge_fit.held_out]
    seconds = scoring.loading_seconds + scoring.seconds(Load.of(each.part(0, 1) for each in examples))
    return Cost(seconds, scoring.memory(longest=1), notes=scoring.notes)


def _units_in(steps: int, size: int, batch_size: int) -> int:
    """Count what so many steps train on. An epoch's last batch may be short."""
    epochs, more = divmod(steps, -(-size // batch_size))
    return epochs * size + more * batch_size


def _unit_load(ctx: Context, split: Split, config: FitConfig, steps: int) -> Load:
    """Average over the first epoch's batches, which for data that is sampled whole are the run's own."""
    examples = ctx.sample.examples(split)
    count = min(steps, -(-min(examples.size, DRAWN) // config.batch_size))
    drawn = list(chain.from_iterable(islice(examples.batches(config.batch_size, ctx.plan.recipe.seed), count)))
    return Load.of(drawn) * (1 / sum(example.size for example in drawn))


def _frozen_model(ctx: Context, step: Step, has_reference: bool) -> Roofline | None:
    """Find a second model that is loaded: a teacher, or the reference of a policy that has no adapter to turn off."""
    config = ctx.plan.recipe[step]
    if isinstance(config, DistillConfig):
        shape = Shape.of_language_model(ctx.folder(ctx.plan.teacher), ctx.plan.recipe.precision)
        return Roofline(shape, ctx.device, config.teacher_quantization, may_shard=False)
    if has_reference and not ctx.trained(step).is_frozen:
        return replace(ctx.frozen(), quantization=None, may_shard=False)
    return None
