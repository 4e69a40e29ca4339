"""Train a policy adapter on the SFT model, against the run's reward."""

from dataclasses import replace

from packtrain.data.dataset import Prompts
from packtrain.data.tokenize.chat_template import Template
from packtrain.models.backbone import Backbone
from packtrain.runtime.context import Workspace
from packtrain.steps.rewarding import outside_reward
from packtrain.store.documents import Metrics
from packtrain.training.ppo import train_ppo
from packtrain.training.rollouts import PpoModels


def run(work: Workspace) -> Metrics:
    recipe, model = work.recipe, work.fetch("merge-sft")
    backbone = Backbone(model, recipe.precision, recipe.quantization)
    reward, has_critic = outside_reward(work) or work.fetch("reward"), recipe.ppo.advantage == "gae"
    models = PpoModels.on(backbone, Template.load(model), reward, recipe.lora, recipe.seed, has_critic)
    settings = replace(recipe.ppo, max_prompt_tokens=recipe.max_prompt_tokens)
    prompts = Prompts(work.fetch("prepare") / "ppo")
    metrics, history = train_ppo(models, prompts, settings, recipe.seed, work.hooks)
    models.policy.save(work.output)
    history.save(work.output)
    return metrics
