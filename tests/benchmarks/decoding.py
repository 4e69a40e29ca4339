"""Sampling with GPT-2, against transformers' batched `generate`. `make bench-decoding` runs this.

Both sides draw every answer to its full length from the plain softmax, in the same number format.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from packtrain.config.sections import SamplingConfig
from packtrain.models.backbone import Backbone
from packtrain.models.generation import generate
from packtrain.models.heads import Policy
from packtrain.process import tune_memory
from packtrain.store.hf.pinned_model import PinnedModel

MODEL = "openai-community/gpt2"
SAMPLES, PROMPT_TOKENS = 256, 8
SAMPLING = SamplingConfig(max_new_tokens=64, temperature=0.7)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


def ours(policy, prompts, batch_size):
    with mock.patch.multiple(generate, CPU_BATCH_SIZE=batch_size, GPU_BATCH_SIZE=batch_size):
        return sum(len(sample.ids) for sample in generate.generate(policy, prompts, SAMPLING, [], [0]))


def theirs(model, prompts, batch_size):
    options = {"do_sample": True, "top_k": 0, "eos_token_id": None, "pad_token_id": 0, **vars(SAMPLING)}
    batches = torch.tensor(prompts, device=model.device).split(batch_size)
    answered = (model.generate(ids, attention_mask=torch.ones_like(ids), **options) for ids in batches)
    return sum(ids[:, PROMPT_TOKENS:].numel() for ids in answered)


def rate(side, model, prompts, batch_size):
    started = time.perf_counter()
    tokens = side(model, prompts, batch_size)
    assert tokens == len(prompts) * SAMPLING.max_new_tokens
    return tokens / (time.perf_counter() - started)


def read_prompts(folder):
    """The openings of the workload's answers, all of one length, so that `generate` computes no padding."""
    tokenizer, file = AutoTokenizer.from_pretrained(folder), Path(os.environ["PACKTRAIN_TEST_ASSETS"], "peers")
    answers = [json.loads(line)["chosen"] for line in (file / "workload.jsonl").read_bytes().splitlines()]
    return [ids[:PROMPT_TOKENS] for ids in tokenizer(answers).input_ids if len(ids) >= PROMPT_TOKENS][:SAMPLES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    if "PACKTRAIN_TEST_ASSETS" not in os.environ:
        sys.exit("Set PACKTRAIN_TEST_ASSETS to the folder that holds peers/.")
    tune_memory()
    folder = PinnedModel.pin(MODEL).fetch(Path(tempfile.gettempdir()))
    policy, prompts = Policy(Backbone(folder, "auto")), read_prompts(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=policy.backbone.dtype).to(policy.backbone.device)
    theirs(model, prompts[:1], 1)  # a warm-up, as the self-check is for us
    print(f"Tokens a second in {policy.backbone.dtype}, for one batch of each size:")
    peer_rates = {}
    for size in BATCH_SIZES:
        peer_rates[size] = rate(theirs, model, prompts[:size], size)
        print(f"{size:>5}: {rate(ours, policy, prompts[:size], size):5.0f} against {peer_rates[size]:5.0f}", flush=True)
    best = max(peer_rates, key=peer_rates.get)
    default = generate.CPU_BATCH_SIZE if policy.backbone.device.type == "cpu" else generate.GPU_BATCH_SIZE
    pairs = [(rate(ours, policy, prompts, default), rate(theirs, model, prompts, best)) for _ in range(rounds)]
    ratios = [us / them for us, them in pairs]
    us, them = map(median, zip(*pairs, strict=True))
    print(
        f"{len(prompts)} samples: {us:.0f} at our default of {default}, against {them:.0f} at their best of {best}: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
