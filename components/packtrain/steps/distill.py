"""Train the student on a frozen teacher's distribution."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.runtime.context import Workspace
from packtrain.steps.base import as_native
from packtrain.steps.sft import new_policy
from packtrain.store.documents import Metrics
from packtrain.training.distill import train_student


def run(work: Workspace) -> Metrics:
    recipe, data = work.recipe, work.fetch("prepare")
    # The teacher first, so that the student's rows are sized by the memory that both leave.
    folder = as_native(work, work.model(work.plan.teacher or work.plan.model))
    teacher = Policy(Backbone(folder, recipe.precision, recipe.distill.teacher_quantization, may_shard=False))
    student = new_policy(work, recipe.distill.full)
    shards = Examples(data / "sft"), Examples(data / "sft-held-out")
    metrics, history = train_student(student, teacher, *shards, recipe.distill, recipe.seed, work.hooks)
    student.save(work.output)
    history.save(work.output)
    return metrics
