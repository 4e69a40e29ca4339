"""Each kernel and each hand-written gradient, against autograd over the textbook formula."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import linear, rms_norm

from packtrain.models.ops import fused_lora, kernels, logprobs
from packtrain.models.ops.frozen_linear import FrozenLinear, OneDnnLinear
from packtrain.models.ops.joined_linear import JoinedLinear
from packtrain.models.ops.kernels_eager import EAGER
from tests import plain

SEEDS = st.integers(0, 999)


@pytest.fixture(scope="module", params=["eager", "to compile"])
def chosen(request):
    """tests/gpu has the compiler itself, which is slow."""
    if request.param == "eager":
        return EAGER
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_compile", lambda function: function)
        return kernels.compiled.__wrapped__()


def random(*shape):
    return torch.randn(shape).requires_grad_()


def assert_same_with_gradients(found, expected, inputs):
    plain.assert_close(found, expected)
    upstream = [torch.randn_like(each) for each in expected]
    plain.assert_close(*(torch.autograd.grad(side, inputs, upstream) for side in (found, expected)))


@given(seed=SEEDS, tokens=st.integers(1, 9), updated=st.booleans())
def test_the_residual_sum_and_its_norm(chosen, seed, tokens, updated):
    torch.manual_seed(seed)
    parts, weight = [random(tokens, 8) for _ in range(1 + updated)], torch.randn(8)
    found = chosen.add_rms_norm(parts[0], parts[1] if updated else None, weight, 0.1)
    assert_same_with_gradients(found, (sum(parts), rms_norm(sum(parts), [8], weight, 0.1)), parts)


@given(seed=SEEDS, group=st.integers(1, 3))
def test_rope_turns_queries_and_keys_as_complex_numbers_and_leaves_values(chosen, seed, group):
    torch.manual_seed(seed)
    qkv, angles = random(5, 2 * group + 4, 6), torch.randn(5, 1, 3)
    turned = torch.complex(*qkv.chunk(2, dim=2)) * torch.polar(torch.ones(()), angles)
    query, key, _ = torch.cat([turned.real, turned.imag], dim=2).split([2 * group, 2, 2], dim=1)
    found = chosen.rope(qkv, angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], dim=2), 2)
    assert_same_with_gradients(found, (query, key, qkv[:, -2:]), [qkv])


@given(seed=SEEDS, tokens=st.integers(1, 20), size=st.integers(1, 12), bias=st.booleans(), trained=st.booleans())
def test_logprobs_in_any_chunks_of_tokens_and_slices_of_the_vocabulary(chosen, seed, tokens, size, bias, trained):
    torch.manual_seed(seed)
    layer, states, targets = (
        nn.Linear(4, 11, bias).requires_grad_(trained),
        random(tokens, 4),
        torch.randint(11, [tokens]),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logprobs, "CPU_CHUNK_TOKENS", size)
        patch.setattr(logprobs, "VOCAB_SLICE", size)
        head = layer if trained else FrozenLinear(layer.weight, layer.bias)
        found = logprobs.target_logprobs(states, head, targets, 0.7, chosen)
        expected = (layer(states) / 0.7).log_softmax(dim=1)[range(tokens), targets]
        assert_same_with_gradients([found], [expected], [states, *(layer.parameters() if trained else ())])


def test_a_target_too_unlikely_for_float32_keeps_its_logprob(chosen):
    found, _ = chosen.selective_log_softmax(torch.tensor([[0.0, -300.0]]), torch.tensor([[1]]), 1.0)
    assert float(found) == -300


@given(seed=SEEDS, widths=st.lists(st.integers(1, 5), min_size=1, max_size=3), bias=st.booleans())
def test_joined_linears_and_their_weights_gradients(seed, widths, bias):
    torch.manual_seed(seed)
    layers, inputs = nn.ModuleList(nn.Linear(4, width, bias) for width in widths), random(3, 4)
    expected = torch.cat([layer(inputs) for layer in layers], dim=1)
    assert_same_with_gradients([JoinedLinear(layers)(inputs)], [expected], [inputs, *layers.parameters()])


@pytest.mark.parametrize("kind", [FrozenLinear, OneDnnLinear, None])
@pytest.mark.parametrize("bias", [False, True])
def test_an_adapter_on_each_kind_of_frozen_linear(kind, bias):
    torch.manual_seed(0)
    layer = nn.Linear(4, 6, bias).requires_grad_(False)
    base = kind(layer.weight, layer.bias) if kind else JoinedLinear([layer])
    lora_a, lora_b, inputs = tensors = random(2, 4), random(6, 2), random(3, 4)
    expected = linear(inputs, layer.weight + lora_b @ lora_a, layer.bias)
    assert_same_with_gradients([fused_lora._lora_linear(base, *tensors)], [expected], tensors)
    with torch.no_grad():
        plain.assert_close(fused_lora._lora_linear(base, *tensors), expected)
