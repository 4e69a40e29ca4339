"""Train an adapter on the SFT model, straight from the pairs."""

from packtrain.data.dataset import Examples
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.runtime.context import Workspace
from packtrain.store.documents import Metrics
from packtrain.training.dpo import train_dpo


def run(work: Workspace) -> Metrics:
    recipe, data = work.recipe, work.fetch("prepare")
    backbone = Backbone(work.fetch("merge-sft"), recipe.precision, recipe.quantization)
    policy, pairs = (
        Policy.new(backbone, recipe.lora, recipe.seed),
        (Examples(data / "reward"), Examples(data / "reward-held-out")),
    )
    metrics, history = train_dpo(policy, *pairs, recipe.dpo, recipe.seed, work.hooks)
    policy.save(work.output)
    history.save(work.output)
    return metrics
