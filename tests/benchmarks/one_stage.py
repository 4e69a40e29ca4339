"""packtrain's side of the benchmark: one stage, on the rows and with the settings of `workloads.py`.

Rows are taken in file order. SFT trains each row's chosen answer, repeats included, and shares no prompt. Reward and
DPO share a prompt between the pairs that fall in one batch. DPO's steps include the reference's logprobs.
"""

import json
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from unittest import mock

from packtrain.config.sections import FitConfig, LoraConfig
from packtrain.config.specs.dpo import DpoConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.data.tokenize.chat_template import Template
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy, Scorer
from packtrain.process import tune_memory
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.training.hooks import Hooks
from packtrain.training.loop import Objective, fit
from packtrain.training.methods import dpo, ppo, reward_model, sft
from packtrain.training.methods.rollouts import PpoModels, roll_out
from packtrain.types import ask
from tests.benchmarks import workloads
from tests.benchmarks.workloads import MAX_LENGTH, Step

LORA = LoraConfig(rank=workloads.RANK, alpha=workloads.ALPHA)


@dataclass
class InOrder:
    """In the place of a shard, whose batches are shuffled."""

    prepared: list  # of batches
    feedback = "pairs"

    @classmethod
    def of(cls, rows, job, encode):
        return cls([encode(rows[start : start + job.batch]) for start in range(0, len(rows), job.batch)])

    def __len__(self):
        return sum(map(len, self.prepared))

    @property
    def size(self):
        return sum(example.size for batch in self.prepared for example in batch)

    def batches(self, size, seed):
        return iter(self.prepared)

    def first_pairs(self, count, max_length):
        """The least that can stand for the held-out split, which is not timed."""
        return [self.prepared[0][0].part(0, 1)]


def encode_answers(template, batch):
    return [template.encode(ask(row["prompt"]), [row["chosen"]], MAX_LENGTH) for row in batch]


def encode_pairs(template, batch):
    def question(prompt, pairs):
        answers = list(dict.fromkeys(row[side] for row in pairs for side in ("chosen", "rejected")))
        indices = [(answers.index(row["chosen"]), answers.index(row["rejected"])) for row in pairs]
        return template.encode(ask(prompt), answers, MAX_LENGTH).with_pairs(indices)

    return [question(prompt, list(pairs)) for prompt, pairs in groupby(batch, lambda row: row["prompt"])]


def sequences(batch):
    """Each prompt and answer that the batch stands for, as if nothing were shared."""
    for example in batch:
        indices = [index for pair in example.pairs for index in pair] or range(len(example.answers))
        yield from ((example.prompt, example.answers[index]) for index in indices)


def run_on_data(backbone, template, rows, job, hooks):
    data = InOrder.of(rows, job, partial(encode_answers if job.stage == "sft" else encode_pairs, template))
    settings = {"max_steps": job.steps, "batch_size": job.batch, "learning_rate": job.learning_rate, "validation": 0}
    role = (Scorer if job.stage == "reward" else Policy).new(backbone, LORA, seed=0)
    if job.stage == "dpo":
        _, history = dpo.train_dpo(role, data, data, DpoConfig(**settings, beta=workloads.DPO_BETA), 0, hooks)
    else:
        backward = partial(sft.backward if job.stage == "sft" else reward_model.backward, role)
        _, history = fit(role, Objective(backward, None, "items"), data, FitConfig(**settings), 0, hooks)
    return [
        Step(step["seconds"], sum(each.size for each in batch), sum(len(p) + len(a) for p, a in sequences(batch)))
        for step, batch in zip(history.steps, data.prepared, strict=True)
    ]


def ppo_config(job):
    return PpoConfig(
        advantage="group" if job.stage == "group" else "gae",
        group_size=workloads.GROUP_SIZE,
        max_steps=job.steps,
        batch_size=job.batch // job.answers_per_prompt,
        epochs=workloads.ROLLOUT_EPOCHS,
        max_new_tokens=workloads.ANSWER_TOKENS,
        temperature=workloads.TEMPERATURE,
        minibatches=1,
        validation=0,
        learning_rate=job.learning_rate,
        kl=workloads.KL,
    )


def run_on_samples(backbone, template, rows, job, hooks):
    with tempfile.TemporaryDirectory() as folder:
        Scorer.new(backbone, LORA, seed=0).save(Path(folder))
        models = PpoModels.on(backbone, template, Path(folder), LORA, seed=0, has_critic=job.stage == "ppo")
    template.end_ids = [job.stop_token] if job.stop_token else []
    sampled = []

    def noting(*arguments):
        rollout = roll_out(*arguments)
        sampled.append(list(sequences(rollout.examples)))
        return rollout

    with mock.patch.multiple(ppo, roll_out=noting, shuffled=lambda length, *_: range(length)):
        _, history = ppo.train_ppo(models, [ask(row["prompt"]) for row in rows], ppo_config(job), 0, hooks)
    return [
        Step(step["seconds"], len(batch), sum(len(p) for p, _ in batch), sum(len(a) for _, a in batch))
        for step, batch in zip(history.steps, sampled, strict=True)
    ]


def train(job, data, hooks, precision="auto", model=workloads.MODEL):
    folder = PinnedModel.pin(model).fetch(Path(tempfile.gettempdir()))
    template = Template.load(folder, "plain")
    run = run_on_samples if job.samples else run_on_data
    return run(Backbone(folder, precision), template, workloads.rows_of(job, data, template.tokenizer), job, hooks)


def measure(job, data, precision, model):
    logged = []
    with workloads.counting_updates() as updates:
        steps = train(job, data, Hooks(log=lambda figures, _: logged.append(figures)), precision, model)
    result = workloads.figures(job, steps, updates)
    operations = sum(speed["teraflops"] * step.seconds for speed, step in zip(logged[1:], steps[1:], strict=True))
    return result | {"teraflops": operations / result["timed"]["seconds"]}


def main():
    arguments = workloads.side_arguments(__doc__).parse_args()
    tune_memory()
    print(json.dumps(measure(workloads.job_of(arguments), arguments.data, arguments.dtype, arguments.model)))


if __name__ == "__main__":
    main()
