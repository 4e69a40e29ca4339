from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from packtrain.config.sections import LoraConfig
from packtrain.distributed import hardware
from packtrain.models.backbone import Backbone
from packtrain.models.engine.packing import PackedBatch, pack, split_oversized
from packtrain.models.heads import Policy
from packtrain.models.ops import kernels_eager, logprobs
from packtrain.models.ops.frozen_linear import FrozenLinear
from packtrain.types import Example
from tests import plain, tiny

CPU = torch.device("cpu")


def test_a_packed_batch_equals_each_sequence_alone(any_model):
    examples, backbone = tiny.random_examples(6), Backbone(any_model, "float32")
    packed = Policy(backbone).logprobs(PackedBatch(examples, backbone.device), temperature=0.7)
    plain.assert_close(packed, plain.all_logprobs(plain.load(any_model), examples, 0.7))


def test_editing_an_answer_changes_no_other_answer(any_model):
    backbone = Backbone(any_model, "float32")
    first, second = Example([5, 6, 7], [[8, 9], [10, 11, 12]]), Example([13], [[14, 15]])
    edited = replace(first, answers=[[20, 21], [10, 11, 12]])
    before, after = (
        Policy(backbone).logprobs(PackedBatch([example, second], backbone.device)) for example in (first, edited)
    )
    assert not torch.allclose(before[:2], after[:2])
    assert torch.equal(before[2:], after[2:])


def test_a_prompt_is_in_the_batch_once_and_nothing_is_padding():
    packed = PackedBatch([Example([1, 2], [[3], [4, 5]], [(1, 0)]), Example([6], [[7], [8]], [(0, 1)])], CPU)
    assert packed.input_ids.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert packed.positions.tolist() == [0, 1, 2, 2, 3, 0, 1, 1]
    assert packed.targets.tolist() == [3, 4, 5, 7, 8]
    assert packed.logits_indices.tolist() == [1, 1, 3, 5, 5]
    assert packed.answer_ends.tolist() == [2, 4, 6, 7]
    assert packed.pairs.tolist() == [[1, 0], [2, 3]]


@given(count=st.integers(1, 12), budget=st.integers(1, 100), seed=st.integers(0, 999))
def test_packing_loses_no_token_and_keeps_to_the_budget(count, budget, seed):
    examples = tiny.random_examples(count, seed)
    batches = list(pack(examples, budget, CPU))
    expected = [token for example in examples for ids in (example.prompt, *example.answers) for token in ids]
    assert torch.cat([packed.input_ids for packed in batches]).tolist() == expected
    assert all(len(packed.input_ids) <= budget or len(packed.examples) == 1 for packed in batches)


@given(count=st.integers(1, 12), budget=st.integers(1, 100), threads=st.integers(1, 3), seed=st.integers(0, 999))
def test_micro_batches_out_of_order_hold_each_example_once_within_the_budget(count, budget, threads, seed):
    examples = tiny.random_examples(count, seed)
    batches = pack(examples, budget, CPU, threads, in_order=False)
    assert sorted(id(example) for packed in batches for example in packed.examples) == sorted(map(id, examples))
    assert all(len(packed.input_ids) <= budget or len(packed.examples) == 1 for packed in batches)


@pytest.mark.parametrize(
    ("threads", "in_order", "expected"), [(1, True, [7, 9, 6]), (2, True, [7, 6, 3, 6]), (1, False, [11, 11])]
)
def test_micro_batches_are_balanced(threads, in_order, expected):
    examples = [Example([1] * length) for length in (7, 6, 3, 4, 2)]
    assert [len(packed.input_ids) for packed in pack(examples, 12, CPU, threads, in_order)] == expected


@given(budget=st.integers(1, 60), seed=st.integers(0, 999))
def test_splitting_keeps_every_pair_and_bounds_the_size(budget, seed):
    def pairs(examples):
        return [(item.prompt, item.answers[a], item.answers[b]) for item in examples for a, b in item.pairs]

    examples = tiny.random_examples(3, seed, answers=(2, 30), with_pairs=True)
    parts = list(split_oversized(examples, budget))
    assert pairs(parts) == pairs(examples)
    assert max(part.tokens for part in parts) <= 2 * max(budget, 24)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.08)])
def test_the_chunked_lm_head_equals_autograd(monkeypatch, dtype, tolerance):
    monkeypatch.setattr(logprobs, "CPU_CHUNK_TOKENS", 4)
    monkeypatch.setattr(kernels_eager, "CPU_TILE_TOKENS", 3)
    torch.manual_seed(0)
    hidden, weight = torch.randn(11, 8).to(dtype).requires_grad_(), (0.5 * torch.randn(50, 8)).to(dtype)
    targets, upstream = torch.randint(50, (11,)), torch.randn(11)
    fast = logprobs.target_logprobs(hidden, FrozenLinear(weight), targets, 0.7)
    expected = (hidden.float() @ weight.float().T / 0.7).log_softmax(dim=1)[range(11), targets]
    plain.assert_close(fast, expected, tolerance)
    plain.assert_close(*(torch.autograd.grad(side, hidden, upstream) for side in (fast, expected)), tolerance)


def test_a_token_too_unlikely_for_float32_still_has_its_logprob():
    head = FrozenLinear(torch.tensor([[0.0], [-500.0]]))
    assert logprobs.target_logprobs(torch.ones(2, 1), head, torch.tensor([1, 0]), 1.0).tolist() == [-500, 0]


def test_dropout_is_off_while_training(random_models):
    backbone = Backbone(random_models["gpt2"], "float32")
    assert backbone.model.config.resid_pdrop > 0
    policy, packed = Policy.new(backbone, LoraConfig(), 0), PackedBatch(tiny.random_examples(2), backbone.device)
    assert torch.equal(policy.logprobs(packed), policy.logprobs(packed))


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        ({"avx2": True}, torch.float32),
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"amx_bf16": True}, torch.bfloat16),
    ],
)
def test_the_dtype_follows_the_hardware(monkeypatch, capabilities, expected):
    monkeypatch.setattr(hardware, "device", lambda: CPU)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert hardware.resolve_dtype("auto") == expected
    assert hardware.resolve_dtype("float32") == torch.float32
