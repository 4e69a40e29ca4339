"""Train an adapter, or the whole model, on the best answers."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy, WholePolicy
from packtrain.runtime.context import Workspace
from packtrain.steps.student import starting_model
from packtrain.store.documents import Metrics
from packtrain.training.sft import train_sft


def run(work: Workspace) -> Metrics:
    recipe, data = work.recipe, work.fetch("prepare")
    policy = new_policy(work, recipe.sft.full)
    shards = Examples(data / "sft"), Examples(data / "sft-held-out")
    metrics, history = train_sft(policy, *shards, recipe.sft, recipe.seed, work.hooks)
    policy.save(work.output)
    history.save(work.output)
    return metrics


def new_policy(work: Workspace, full: bool) -> Policy:
    recipe, model = work.recipe, starting_model(work)
    if full:
        return WholePolicy(Backbone(model, recipe.precision, frozen=False))
    return Policy.new(Backbone(model, recipe.precision, recipe.quantization), recipe.lora, recipe.seed)
