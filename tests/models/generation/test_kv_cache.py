"""Counts how much of the pooled KV cache is in use, by what flash attention is asked to read. `-s` prints it."""

import random
from statistics import fmean
from xml.etree import ElementTree

import pytest
import torch

from packtrain.config.sections import SamplingConfig
from packtrain.models.backbone import Backbone
from packtrain.models.engine.engine import FastPath
from packtrain.models.generation import continuous_batching, kv_cache
from packtrain.models.generation import generate as generation
from packtrain.models.generation.continuous_batching import RunningBatch
from packtrain.models.generation.generate import GPU_BATCH_SIZE, generate
from packtrain.models.heads import Policy
from tests import tiny

LIMIT = 256
BUDGET = 13_000  # tokens: Llama 2 7B in 24 GB


@pytest.fixture(scope="module")
def posts(assets):
    """The lengths of real questions and of real answers, at four characters a token."""
    rows = [
        row for file in sorted(assets.glob("data/stackexchange/*.xml")) for row in ElementTree.parse(file).getroot()
    ]
    random.Random(0).shuffle(rows)
    return [
        [
            min(most, 1 + len(row.get("Title", "") + row.get("Body")) // 4)
            for row in rows
            if row.get("PostTypeId") == kind
        ]
        for kind, most in [("1", 768), ("2", LIMIT)]
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_model("llama", tmp_path_factory.mktemp("model"), num_hidden_layers=1, max_position_embeddings=1024)


@pytest.fixture
def count(folder, monkeypatch):
    """Decodes answers that end at given lengths. It gives the share in use at each step, and each prefill's prompts."""

    def count(prompts, answers, num_samples=1, budget=BUDGET):
        policy, used, prefills, prefill = Policy(Backbone(folder, "float32")), [], [], RunningBatch._prefill
        policy.backbone.engine.paths.add(FastPath.FLASH)
        policy.backbone.token_budget.kv_cache = budget

        def attend(qkv, _seqlens, _scale, _window, seqused_k):
            used.append(int(seqused_k[seqused_k > 1].sum()) / (len(qkv[1]) / 2))  # it is given two layers' places
            return qkv[0]

        def uniforms(seed, number, limit):
            return [float(at + 1 == answers[seed[-1] * num_samples + number]) for at in range(limit)]

        def note(batch, slots, ids):
            prefills.append((len(used), ids))
            return prefill(batch, slots, ids)

        monkeypatch.setattr(policy.backbone.engine, "attention", lambda _: lambda _layer, query, *_: query)
        monkeypatch.setattr(kv_cache, "flash_attention_varlen", attend)
        monkeypatch.setattr(generation, "_uniforms", uniforms)
        monkeypatch.setattr(continuous_batching, "next_tokens", lambda _logits, _, ends: (ends.long(), ends))
        monkeypatch.setattr(RunningBatch, "_prefill", note)
        ids = [[2 + at] * length for at, length in enumerate(prompts)]
        found = generate(policy, ids, SamplingConfig(LIMIT), [1], [0], lambda: None, num_samples, GPU_BATCH_SIZE)
        assert [len(item.ids) for item in found] == answers[: len(found)]
        return used, prefills

    return count


@pytest.mark.parametrize(("ending", "num_samples"), [("at the limit", 1), ("as real answers", 1), ("anywhere", 4)])
def test_four_fifths_of_the_cache_are_used_while_requests_wait(posts, count, ending, num_samples):
    prompts, real = posts
    anywhere = random.Random(0).choices(range(1, LIMIT + 1), k=len(real))
    answers = {"at the limit": [LIMIT] * len(real), "as real answers": real, "anywhere": anywhere}[ending]
    used, prefills = count(prompts[: 200 // num_samples], answers, num_samples)
    last_refill = prefills[-1][0]
    print(f"{fmean(used[:last_refill]):.0%} over {last_refill} steps, {fmean(used):.0%} with the last batch's end")
    assert fmean(used[:last_refill]) >= 0.8
    fresh = [(step, ids[0]) for step, batch in prefills for ids in batch if ids[-1] == ids[0]]
    assert len(set(fresh)) == 200 // num_samples  # a prompt's samples are prefilled together


def test_a_batch_that_fits_takes_only_what_it_needs_and_never_moves(posts, count, monkeypatch):
    monkeypatch.setattr(torch, "index_select", None)
    prompts = posts[0][:64]
    used, prefills = count(prompts, [LIMIT] * 64, budget=10**6)
    print(f"{fmean(used):.0%} on average, {used[-1]:.1%} at the end")
    assert len(prefills) == 1 and len(used) == LIMIT - 1 and used[-1] > 0.99
