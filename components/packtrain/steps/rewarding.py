"""A run's reward, whether it was trained or came from outside."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from packtrain.data.tokenize.chat_template import Template
from packtrain.distributed import collectives
from packtrain.errors import BadInput
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Scorer
from packtrain.plan.schema import Plan
from packtrain.rewards.classifier import Classifier
from packtrain.rewards.function import RewardFunction
from packtrain.runtime.context import ProcessGroup, StepContext
from packtrain.runtime.execute import execute
from packtrain.store.hf.pinned_model import COPIES
from packtrain.training.hooks import NO_HOOKS
from packtrain.training.reward_model import Reward, TrainedReward
from packtrain.types import Prompt


def outside_reward(ctx: StepContext) -> Reward | None:
    plan, settings = ctx.plan, ctx.recipe.reward
    if plan.reward_model:
        return Classifier(ctx.model(plan.reward_model), settings.label)
    if settings.function and plan.reward_function:
        with torch.no_grad():  # which also undoes a module's own switching off of gradients
            error_file = plan.folder / "reward-error.txt"
            function = RewardFunction(settings.function, plan.reward_function, settings.timeout, error_file)
        return partial(_on_all_ranks, function)
    return None


def reward_of(ctx: StepContext) -> Reward:
    if outside := outside_reward(ctx):
        return outside
    model = ctx.fetch("merge-sft")
    backbone = Backbone(model, ctx.recipe.precision, ctx.recipe.quantization)
    return TrainedReward(Scorer.load(backbone, ctx.fetch("reward")), Template.load(model))


def reward_of_run(plan: Plan, scratch: Path) -> Reward:
    """Outside any step. The SFT model is merged again if it has been pruned."""
    inputs = {}
    if plan.recipe.reward.is_trained:
        if not (adapter := plan.artifacts.find("reward", plan.fingerprints.get("reward", "none"))):
            raise BadInput(f"The store has no reward model of the run {plan.run}: run it again, or give another --run.")
        plan.model.stored = plan.model.stored or plan.artifacts.reusable(COPIES, plan.model.identity, {})
        execute(plan, "merge-sft")
        inputs = {"reward": adapter, "merge-sft": plan.artifacts.find("merge-sft", plan.fingerprints["merge-sft"])}
    found = {step: manifest for step, manifest in inputs.items() if manifest}
    return reward_of(StepContext("reward", plan, found, scratch, NO_HOOKS, ProcessGroup()))


def _on_all_ranks(function: RewardFunction, prompts: Sequence[Prompt], answers: Sequence[str]) -> Tensor:
    def score(own: list[int]) -> list[float]:
        return function([prompts[index] for index in own], [answers[index] for index in own]) if own else []

    return torch.tensor(collectives.map_over_ranks(score, [1] * len(answers)))
