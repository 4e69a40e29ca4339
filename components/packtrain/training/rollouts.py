"""PPO's experience: answers sampled from the policy, and what each model makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from packtrain.data.template import Template
from packtrain.examples import Example, Prompt
from packtrain.models.backbone import Backbone
from packtrain.models.generation import generate
from packtrain.models.hardware import send
from packtrain.models.roles import Policy, Scorer
from packtrain.models.slots import Sample
from packtrain.settings.steps import LoraSettings, PpoSettings
from packtrain.training.reward import score_texts


@dataclass(frozen=True)
class PpoModels:
    """Four models for the memory of one: the frozen SFT model is the reference, and carries three adapters."""

    policy: Policy
    reference: Policy
    reward: Scorer
    value: Scorer
    template: Template

    @classmethod
    def on(cls, backbone: Backbone, template: Template, reward: Path, lora: LoraSettings, seed: int) -> "PpoModels":
        return cls(
            policy=Policy.new(backbone, lora, seed),
            reference=Policy(backbone),
            reward=Scorer.load(backbone, reward, "reward"),
            value=Scorer.load(backbone, reward, "value"),
            template=template,
        )


class Rollout(NamedTuple):
    examples: list[Example]
    lengths: Tensor  # [answers]
    finished: Tensor  # [answers]
    scores: Tensor  # [answers], less the penalty if unfinished
    log_probabilities: Tensor  # [tokens], answer after answer
    kl: Tensor  # [tokens], the policy's log-probability less the reference's


@torch.no_grad()
def roll_out(models: PpoModels, prompts: Sequence[Prompt], settings: PpoSettings, seed: Sequence[int]) -> Rollout:
    template, backbone = models.template, models.policy.backbone
    limit = settings.max_prompt_tokens or backbone.window - settings.max_new_tokens
    prompts = [template.fit(prompt, limit) for prompt in prompts]
    prompt_ids = [template.prompt_ids(prompt) for prompt in prompts]
    samples = generate(models.policy, prompt_ids, settings, template.end_ids, seed)
    examples = [Example(ids, [item.ids]) for ids, item in zip(prompt_ids, samples, strict=True)]
    finished = send([sample.finished for sample in samples], backbone.device, torch.bool)
    scores = score_texts(models.reward, template, prompts, [template.decode(item.ids) for item in samples])
    sampled = _sampled_log_probabilities(models.policy, samples, examples, settings.temperature)
    reference = backbone.over_rows(lambda row: models.reference.log_probabilities(row, settings.temperature), examples)
    return Rollout(
        examples=examples,
        lengths=send([len(sample.ids) for sample in samples], backbone.device),
        finished=finished,
        scores=scores - settings.unfinished_penalty * ~finished,
        log_probabilities=sampled,
        kl=sampled - reference,
    )


def _sampled_log_probabilities(
    policy: Policy, samples: Sequence[Sample], examples: Sequence[Example], temperature: float
) -> Tensor:
    """In float32 the sampler's own will do. In bfloat16 its rounding would pass for KL, so they are redone."""
    backbone = policy.backbone
    if backbone.dtype == torch.float32:
        return send([value for item in samples for value in item.log_probabilities], backbone.device, torch.float32)
    with backbone.meter.paused():
        return backbone.over_rows(lambda row: policy.log_probabilities(row, temperature), examples)
