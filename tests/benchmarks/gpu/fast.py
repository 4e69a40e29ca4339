"""packtrain's side. Each function sets a stage up, and gives one step of it, which returns its loss if it has one."""

import tempfile
from functools import partial
from pathlib import Path

from packtrain.data.tokenize.chat_template import Template
from packtrain.models.generation.generate import generate
from packtrain.models.heads import FullFinetunePolicy, Policy, Scorer
from packtrain.training.methods import dpo as dpo_stage
from packtrain.training.methods import reward_model as reward_stage
from packtrain.training.methods import sft as sft_stage
from packtrain.training.methods.implicit_rewards import ImplicitRewards
from packtrain.training.methods.ppo_update import Learner
from packtrain.training.methods.rollouts import PpoModels, roll_out
from packtrain.training.state import Optimizer
from packtrain.types import ask
from tests.benchmarks.gpu.work import BETA, LEARNING_RATE, LORA


def fitting(role, backward, batch):
    optimizer = Optimizer(role.parameters(), LEARNING_RATE)

    def step():
        loss = backward(role, batch).metrics["loss"]
        optimizer.step(loss)
        return loss

    return step


def sft(backbone, folder, work):
    return fitting(Policy.new(backbone, LORA, 0), sft_stage.backward, work.sft)


def long(backbone, folder, work):
    return fitting(Policy.new(backbone, LORA, 0), sft_stage.backward, work.long)


def full(backbone, folder, work):
    return fitting(FullFinetunePolicy(backbone), sft_stage.backward, work.sft)


def reward(backbone, folder, work):
    return fitting(Scorer.new(backbone, LORA, 0), reward_stage.backward, work.reward)


def dpo(backbone, folder, work):
    def backward(policy, examples):
        rewards = ImplicitRewards(policy, BETA)  # anew, so that each step pays for the reference, as in a first epoch
        rewards.cache_reference(examples)
        return dpo_stage.backward(rewards, examples)

    return fitting(Policy.new(backbone, LORA, 0), backward, work.reward)


def decoding(backbone, folder, work):
    sample = partial(generate, Policy.new(backbone, LORA, 0), work.decoding, work.sampling, [], [0])

    def step():
        sample()

    return step


def reinforcing(backbone, folder, prompts, settings):
    template = Template.load(folder, "plain")
    template.end_ids = []
    with tempfile.TemporaryDirectory() as scorer:
        Scorer.new(backbone, LORA, 0).save(Path(scorer))
        models = PpoModels.on(backbone, template, Path(scorer), LORA, 0, has_critic=settings.advantage == "gae")
    asked, learner = [ask(" ".join(f"w{token}" for token in prompt)) for prompt in prompts], Learner(models, settings)
    return lambda: learner.update(roll_out(models, asked, settings, [0]))["policy_loss"]


def ppo(backbone, folder, work):
    return reinforcing(backbone, folder, work.ppo, work.ppo_settings)


def group(backbone, folder, work):
    return reinforcing(backbone, folder, work.group, work.group_settings)
