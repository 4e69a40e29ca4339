"""The work that both sides of `make bench` are given, and how they count it. TRL's side imports no packtrain."""

import argparse
import json
import random
import resource
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from torch.optim.optimizer import register_optimizer_step_pre_hook

MODEL = "HuggingFaceTB/SmolLM2-135M"
NEWLINE = 198  # in that model's vocabulary
NEWEST_TRL, LAST_TRL_WITH_PPO = "1.21.0", "1.12.0"  # the Makefile installs both

RANK, ALPHA = 16, 32  # on every linear layer
MAX_LENGTH = 512
DPO_BETA = 0.1
PROMPT_TOKENS, ANSWER_TOKENS, TEMPERATURE = 100, 48, 0.7
ROLLOUT_EPOCHS, GROUP_SIZE, KL = 2, 4, 0.05
UNITS = {"sft": "tokens", "reward": "pairs", "dpo": "pairs", "ppo": "episodes", "group": "episodes"}


class Job(NamedTuple):
    workload: str
    stage: str
    batch: int  # in examples, pairs or episodes
    steps: int  # batches or rollouts; the first is not timed
    stop_token: int | None = None  # None: every answer has ANSWER_TOKENS

    @property
    def answers_per_prompt(self):
        return GROUP_SIZE if self.stage == "group" else 1

    @property
    def samples(self):
        return UNITS[self.stage] == "episodes"

    @property
    def learning_rate(self):
        return 1e-5 if self.samples else 1e-4


JOBS = {
    "sft": Job("pairs", "sft", 8, 6),
    "reward": Job("pairs", "reward", 4, 6),
    "ppo": Job("pairs", "ppo", 16, 3),
    "dpo": Job("pairs", "dpo", 4, 6),
    "group": Job("pairs", "group", 16, 3),
    "dumps-reward": Job("dumps", "reward", 16, 4),
    # The base model hardly ever gives its end token, so an answer ends with its first paragraph.
    "dumps-ppo": Job("dumps", "ppo", 16, 3, NEWLINE),
}


class Step(NamedTuple):
    """What one side did with a batch. Tokens count a prompt again for each of its answers, and no padding."""

    seconds: float
    examples: int
    tokens: int  # that came from the data
    generated: int = 0


def side_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("job", choices=list(JOBS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--steps", type=int)
    return parser


def job_of(arguments):
    job = JOBS[arguments.job]
    return job._replace(steps=arguments.steps or job.steps)


def rows_of(job, data, tokenizer):
    """The job's rows in file order: pairs, or for sampling, the end of each distinct prompt."""
    with data.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if job.samples:
        prompts = dict.fromkeys(row["prompt"] for row in rows)
        ends = (tokenizer.encode(prompt, add_special_tokens=False)[-PROMPT_TOKENS:] for prompt in prompts)
        rows = ({"prompt": tokenizer.decode(ids).strip()} for ids in ends)
    return list(islice(cycle(rows), job.steps * job.batch // job.answers_per_prompt))


@contextmanager
def counting_updates():
    """Note how many matrix weights each optimizer step trains. Their sum shows other LoRA targets, or other epochs."""
    updates = []

    def note(optimizer, *_):
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        updates.append(sum(weight.numel() for weight in weights if weight.ndim > 1 and weight.grad is not None))

    with register_optimizer_step_pre_hook(note):
        yield updates


def figures(job, steps, updates):
    timed = Step(*map(sum, zip(*steps[1:], strict=True)))
    return {
        "throughput": (timed.tokens if job.stage == "sft" else timed.examples) / timed.seconds,
        "peak_rss_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "timed": timed._asdict(),
        "weight_updates": sum(updates),
        "steps": [step._asdict() for step in steps],
    }


def work_of(job, run):
    """What must be equal on the two sides. Answers that may stop have lengths by chance."""
    counts = ("examples", "tokens") if job.stop_token else ("examples", "tokens", "generated")
    return {name: run["timed"][name] for name in counts} | {"weight_updates": run["weight_updates"]}


def write_dumps(assets, file, model):
    """Whole questions in a seeded order, each with all the pairs that packtrain makes and that TRL would not drop."""
    from transformers import AutoTokenizer

    from tests.data.reading import read

    tokenizer = AutoTokenizer.from_pretrained(model)
    questions = [item for item in read(assets / "data/stackexchange/*.Posts.xml").records if item.pairs]
    random.Random(0).shuffle(questions)
    with file.open("w") as lines:
        for question in questions:
            prompt = f"Question: {question.prompt[0].content}\n\nAnswer:"
            for pair in question.pairs:
                if all(len(tokenizer.encode(f"{prompt} {answer}")) < MAX_LENGTH for answer in pair):
                    print(
                        json.dumps({"prompt": prompt, "chosen": f" {pair[0]}", "rejected": f" {pair[1]}"}), file=lines
                    )
    return file
