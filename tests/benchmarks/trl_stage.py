"""TRL's side of the benchmark, adapted from `peers/trl_baseline.py`. A release of TRL must be on PYTHONPATH.

It has no gradient checkpointing. Its reference is the policy with the adapter off, and its reward model has no adapter.
"""

import json
import tempfile
import time
from itertools import pairwise

import peft
import torch
import transformers as hf
import trl
from datasets import Dataset

from tests.benchmarks import workloads
from tests.benchmarks.workloads import ANSWER_TOKENS, MAX_LENGTH, ROLLOUT_EPOCHS, TEMPERATURE, Step

MICRO_BATCH = {"sft": 1, "reward": 1, "dpo": 1, "ppo": 4, "group": 4}  # rows of uneven length gain nothing together
QUIET = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
IN_ORDER = {"max_length": MAX_LENGTH, "train_sampling_strategy": "sequential"}


class Meter(hf.TrainerCallback):
    """Notes the time and the running counts after each of the trainer's steps."""

    def __init__(self):
        self.examples = self.tokens = self.generated = 0
        self._readings = []

    def on_train_begin(self, *_, **__):
        self._read()

    def on_step_end(self, *_, **__):
        self._read()

    def add(self, examples, tokens, generated=0):
        self.examples += examples
        self.tokens += int(tokens)
        self.generated += int(generated)

    def steps(self, updates_each):
        ends = pairwise(self._readings[::updates_each])
        return [Step(*(after - before for before, after in zip(*pair, strict=True))) for pair in ends]

    def _read(self):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self._readings.append((time.perf_counter(), self.examples, self.tokens, self.generated))


def lora(task):
    return peft.LoraConfig(task_type=task, r=workloads.RANK, lora_alpha=workloads.ALPHA, target_modules="all-linear")


class Models:
    def __init__(self, name, dtype):
        self._name, self._dtype = name, dtype
        self.tokenizer, self.padding_tokenizer = (hf.AutoTokenizer.from_pretrained(name) for _ in range(2))
        self.padding_tokenizer.add_special_tokens({"pad_token": "<|pad|>"})  # or a scorer would take EOS for padding

    def policy(self):
        return hf.AutoModelForCausalLM.from_pretrained(self._name, dtype=self._dtype)

    def scorer(self):
        model = hf.AutoModelForSequenceClassification.from_pretrained(self._name, dtype=self._dtype, num_labels=1)
        model.resize_token_embeddings(len(self.padding_tokenizer), mean_resizing=False)
        model.config.pad_token_id = self.padding_tokenizer.pad_token_id
        return model


def watch(owner, name, note):
    """Give `note` the result and the arguments of each call."""
    unwatched = getattr(owner, name)

    def watched(*arguments, **options):
        result = unwatched(*arguments, **options)
        note(result, *arguments)
        return result

    setattr(owner, name, watched)


def counting_rows(trainer, meter, rows_each):
    def note(_loss, _model, inputs, *_):
        meter.add(len(inputs["input_ids"]) // rows_each, inputs["attention_mask"].sum())

    watch(trainer, "training_step", note)
    return trainer


def sft_trainer(job, models, rows, settings, meter):
    trainer = trl.SFTTrainer(
        model=models.policy(),
        args=trl.SFTConfig(**settings, **IN_ORDER, max_steps=job.steps, completion_only_loss=True, loss_type="nll"),
        train_dataset=Dataset.from_list([{"prompt": row["prompt"], "completion": row["chosen"]} for row in rows]),
        processing_class=models.tokenizer,
        peft_config=lora("CAUSAL_LM"),
    )
    return counting_rows(trainer, meter, 1)


def reward_trainer(job, models, rows, settings, meter):
    trainer = trl.RewardTrainer(
        model=models.scorer(),
        args=trl.RewardConfig(**settings, **IN_ORDER, max_steps=job.steps),
        train_dataset=Dataset.from_list(rows),
        processing_class=models.padding_tokenizer,
        peft_config=lora("SEQ_CLS"),
    )
    return counting_rows(trainer, meter, 2)


def dpo_trainer(job, models, rows, settings, meter):
    """It computes the reference's logprobs in each step. Precomputing them would only move that off the clock."""
    trainer = trl.DPOTrainer(
        model=models.policy(),
        args=trl.DPOConfig(**settings, **IN_ORDER, max_steps=job.steps, beta=workloads.DPO_BETA),
        train_dataset=Dataset.from_list(rows),
        processing_class=models.tokenizer,
        peft_config=lora("CAUSAL_LM"),
    )
    return counting_rows(trainer, meter, 2)


def group_trainer(job, models, rows, settings, meter):
    config = trl.GRPOConfig(
        **settings,
        max_steps=job.steps * ROLLOUT_EPOCHS,
        num_iterations=ROLLOUT_EPOCHS,
        num_generations=workloads.GROUP_SIZE,
        max_completion_length=ANSWER_TOKENS,
        generation_kwargs={"min_new_tokens": ANSWER_TOKENS},
        temperature=TEMPERATURE,
        beta=workloads.KL,
        shuffle_dataset=False,
    )
    trainer = trl.GRPOTrainer(
        model=models.policy(),
        args=config,
        reward_funcs=models.scorer(),
        train_dataset=Dataset.from_list(rows),
        processing_class=models.tokenizer,
        reward_processing_classes=models.padding_tokenizer,
        peft_config=lora("CAUSAL_LM"),
    )

    def note(rollout, *_):
        meter.add(len(rollout["prompt_mask"]), rollout["prompt_mask"].sum(), rollout["completion_mask"].sum())

    watch(trainer, "_generate_and_score_completions", note)
    return trainer


def ppo_trainer(job, models, rows, settings, meter):
    from trl.experimental.ppo import ppo_trainer as ppo

    tokenizer = models.padding_tokenizer
    tokenizer.padding_side = "left"
    config = ppo.PPOConfig(
        **settings,
        total_episodes=job.steps * job.batch,
        num_ppo_epochs=ROLLOUT_EPOCHS,
        num_mini_batches=1,
        response_length=ANSWER_TOKENS,
        stop_token_id=job.stop_token,
        temperature=TEMPERATURE,
        kl_coef=workloads.KL,
        local_rollout_forward_batch_size=job.batch,
        num_sample_generations=0,
    )

    def note(generated, _model, queries, *_):
        is_token = generated[0] != tokenizer.pad_token_id
        meter.add(len(queries), is_token[:, : queries.shape[1]].sum(), is_token[:, queries.shape[1] :].sum())

    watch(ppo, "batch_generation", note)
    ppo.DataLoader = lambda *data, **options: torch.utils.data.DataLoader(*data, **options | {"shuffle": False})
    # One spare batch: on a data loader's last batch, accelerate stops accumulating gradients.
    prompts = [row["prompt"] for row in rows + rows[: job.batch]]
    return ppo.PPOTrainer(
        args=config,
        processing_class=tokenizer,
        model=models.policy(),
        ref_model=None,
        reward_model=models.scorer(),
        value_model=peft.get_peft_model(models.scorer(), lora("SEQ_CLS")).get_base_model(),
        train_dataset=Dataset.from_dict({"input_ids": tokenizer(prompts)["input_ids"]}),
        peft_config=lora("CAUSAL_LM"),
    )


TRAINERS = {
    "sft": sft_trainer,
    "reward": reward_trainer,
    "dpo": dpo_trainer,
    "group": group_trainer,
    "ppo": ppo_trainer,
}


def measure(job, data, dtype, model, micro_batch):
    settings = {
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": job.batch // micro_batch,
        "learning_rate": job.learning_rate,
        "gradient_checkpointing": False,
        "bf16": dtype == "bfloat16",
        "use_cpu": not torch.cuda.is_available(),
    }
    hf.set_seed(0)
    models, meter = Models(model, dtype), Meter()
    rows = workloads.rows_of(job, data, models.tokenizer)
    with tempfile.TemporaryDirectory() as folder, workloads.counting_updates() as updates:
        trainer = TRAINERS[job.stage](job, models, rows, settings | QUIET | {"output_dir": folder}, meter)
        trainer.add_callback(meter)
        trainer.train()
    steps = meter.steps(ROLLOUT_EPOCHS if job.stage == "group" else 1)  # PPO's trainer calls a whole rollout a step
    versions = {module.__name__: module.__version__ for module in (trl, hf, peft, torch)}
    return workloads.figures(job, steps, updates) | {"settings": settings, "versions": versions}


def main():
    parser = workloads.side_arguments(__doc__)
    parser.add_argument("--micro-batch", type=int)
    arguments = parser.parse_args()
    job = workloads.job_of(arguments)
    micro_batch = arguments.micro_batch or MICRO_BATCH[job.stage]
    if micro_batch < 1 or job.batch % micro_batch:
        parser.error(f"--micro-batch must divide {job.batch}")
    print(json.dumps(measure(job, arguments.data, arguments.dtype, arguments.model, micro_batch)))


if __name__ == "__main__":
    main()
