"""Train a policy adapter on the SFT model, against the run's reward."""

from dataclasses import replace

from packtrain.data.dataset import Prompts
from packtrain.data.tokenize.chat_template import Template
from packtrain.models.backbone import Backbone
from packtrain.runtime.context import StepContext
from packtrain.steps.rewarding import outside_reward
from packtrain.training.ppo import train_ppo
from packtrain.training.rollouts import PpoModels
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe, model = ctx.recipe, ctx.fetch("merge-sft")
    backbone = Backbone(model, recipe.precision, recipe.quantization)
    reward, has_critic = outside_reward(ctx) or ctx.fetch("reward"), recipe.ppo.advantage == "gae"
    models = PpoModels.on(backbone, Template.load(model), reward, recipe.lora, recipe.seed, has_critic)
    settings = replace(recipe.ppo, max_prompt_tokens=recipe.max_prompt_tokens)
    prompts = Prompts(ctx.fetch("prepare") / "ppo")
    metrics, history = train_ppo(models, prompts, settings, recipe.seed, ctx.hooks)
    models.policy.save(ctx.output)
    history.save(ctx.output)
    return metrics
