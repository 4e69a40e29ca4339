"""The work that both sides of `make bench` are given. It imports nothing that TRL's environment lacks."""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

MODEL = "HuggingFaceTB/SmolLM2-135M"
MAX_LENGTH = 512
NEWLINE = 198  # in that model's vocabulary


class Job(NamedTuple):
    workload: str
    stage: str
    batch: int
    steps: int  # the first is not timed
    stop_token: int | None = None  # None: every answer is 48 tokens


JOBS = {
    "sft": Job("pairs", "sft", 8, 6),
    "reward": Job("pairs", "reward", 4, 6),
    "ppo": Job("pairs", "ppo", 16, 3),
    "dumps-reward": Job("dumps", "reward", 16, 4),
    # The base model hardly ever gives its end token, so an answer ends with its first paragraph.
    "dumps-ppo": Job("dumps", "ppo", 16, 3, NEWLINE),
}


def side_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("job", choices=list(JOBS))
    parser.add_argument("--data", type=Path, required=True)
    return parser


def write_dumps(assets, file):
    """Whole questions in a seeded order, each with all the pairs that packtrain makes and that TRL would not drop."""
    from transformers import AutoTokenizer

    from tests.data.reading import read

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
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
