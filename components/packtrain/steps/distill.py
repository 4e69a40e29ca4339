"""Train the student on a frozen teacher's distribution."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.runtime.context import StepContext
from packtrain.steps.base import as_native
from packtrain.steps.sft import new_policy
from packtrain.training.distill import train_student
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe, data = ctx.recipe, ctx.fetch("prepare")
    # The teacher first, so that the student's rows are sized by the memory that both leave.
    folder = as_native(ctx, ctx.model(ctx.plan.teacher or ctx.plan.model))
    teacher = Policy(Backbone(folder, recipe.precision, recipe.distill.teacher_quantization, may_shard=False))
    student = new_policy(ctx, recipe.distill.full)
    shards = Examples(data / "sft"), Examples(data / "sft-held-out")
    metrics, history = train_student(student, teacher, *shards, recipe.distill, recipe.seed, ctx.hooks)
    student.save(ctx.output)
    history.save(ctx.output)
    return metrics
