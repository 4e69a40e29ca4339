import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from packtrain.config.sections import LoraConfig, SamplingConfig
from packtrain.errors import BadInput
from packtrain.models.backbone import Backbone
from packtrain.models.engine import engine
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.generation import cuda_graphs
from packtrain.models.generation.generate import generate
from packtrain.models.heads import Policy
from packtrain.models.ops import attention_cpu, frozen_linear, kernels
from packtrain.models.ops.attention import PlainAttention, Segments
from packtrain.training.methods import sft
from packtrain.types import Example
from tests import plain, tiny

CPU = torch.device("cpu")
BASIC = {FastPath.HEAD, FastPath.PACKING}


def assert_equals_plain(backbone, model, folder, targets=None):
    """In training and in decoding, with another adapter beside the one in use."""
    policy = tiny.disturb(Policy.new(backbone, LoraConfig(targets=targets or backbone.adapters.layers), 0))
    backbone.adapters.add("other", LoraConfig(), 1)
    tiny.disturb(Policy(backbone, "other"))
    policy.save(folder)
    reference, batch = plain.load(model, folder), tiny.random_examples(5, answers=(1, 4))
    (-plain.all_logprobs(reference, batch).mean()).backward()
    sft.backward(policy, batch)
    plain.assert_close([weight.grad for weight in policy.parameters()], plain.adapter_gradients(reference))
    for role, expected in ((policy, reference), (Policy(backbone), plain.load(model))):
        (drawn,) = generate(role, [[5, 6, 7]], SamplingConfig(4, 1.0), [], [0])
        plain.assert_close(torch.tensor(drawn.logprobs), plain.logprobs(expected, [5, 6, 7], drawn.ids))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_family_passes_the_self_check(lean_model, precision, capsys):
    assert Backbone(lean_model, precision).engine.paths == BASIC | {FastPath.LAYERS, FastPath.BLOCKS}
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("kept", [0, 10_000])
@pytest.mark.parametrize("paths", [[], [FastPath.LAYERS], [FastPath.BLOCKS], [FastPath.LAYERS, FastPath.BLOCKS]])
def test_any_choice_of_paths_equals_plain_transformers_recomputed_or_not(
    lean_model, tmp_path, monkeypatch, paths, kept
):
    monkeypatch.setattr(Engine, "device_paths", paths)
    backbone = Backbone(lean_model, "float32")
    backbone.token_budget.activations = kept
    assert backbone.engine.paths == BASIC | set(paths)
    assert_equals_plain(backbone, lean_model, tmp_path)


@pytest.mark.parametrize("targets", [("k_proj",), ("v_proj", "up_proj"), ("down_proj",)])
def test_an_adapter_on_part_of_a_joined_product(llama, tmp_path, targets):
    assert_equals_plain(Backbone(llama, "float32"), llama, tmp_path, targets)


def test_packed_weights_equal_plain_ones_and_take_their_place(lean_model, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "worth_packing", lambda _model: True)  # in float32, which shows any fault
    backbone = Backbone(lean_model, "float32")
    assert isinstance(backbone.engine.lm_head, frozen_linear.PackedMatrix)
    freed = [weight for weight in backbone.model.parameters() if weight.untyped_storage().nbytes() == 4]
    assert sum(weight.numel() for weight in freed) == backbone.dims.layers * backbone.dims.layer_weights
    assert_equals_plain(backbone, lean_model, tmp_path)


@given(
    seed=st.integers(0, 999), block=st.integers(1, 40), group=st.integers(1, 3), window=st.none() | st.integers(1, 20)
)
def test_blocked_attention_equals_plain_attention(seed, block, group, window):
    examples, generator = tiny.random_examples(4, seed, answers=(0, 3)), torch.Generator().manual_seed(seed)
    tokens, segments = sum(example.tokens for example in examples), Segments(examples, CPU)
    inputs = [torch.randn(tokens, heads, 4, generator=generator).requires_grad_() for heads in (2 * group, 2, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention_cpu, "BLOCK_TOKENS", block)
        outputs = [
            kind(segments)(0, *inputs, 0.7, window) for kind in (attention_cpu.blocked_attention, PlainAttention)
        ]
    plain.assert_close(*outputs)
    plain.assert_close(*(torch.autograd.grad(output, inputs, inputs[0].detach()) for output in outputs))


def test_a_long_sequence_gets_the_attention_whose_memory_is_linear():
    segments = Segments([Example([1] * attention_cpu.MAX_KEYS, [[2]])], CPU)
    assert isinstance(attention_cpu.blocked_attention(segments), PlainAttention)


def test_a_shared_prompts_keys_stand_before_each_answers():
    segments = Segments([Example([1], [[2]]), Example([1, 2], [[3], [4, 5]])], CPU)
    assert (segments.queries, segments.keys) == ([2, 2, 1, 2], [2, 2, 3, 4])
    assert segments.spread(torch.arange(7)).tolist() == [0, 1, 2, 3, 2, 3, 4, 2, 3, 5, 6]
    assert segments.links == (1 + 2) + (1 + 2) + 3 + (3 + 4)


def test_a_model_that_the_lean_layers_get_wrong_takes_the_plain_path(tmp_path, capsys):
    model = tiny.save_model("llama", tmp_path / "model", hidden_act="relu")
    backbone = Backbone(model, "float32")
    assert backbone.engine.paths == BASIC | {FastPath.BLOCKS}
    assert "the self-check of lean layers failed (its states are off by" in capsys.readouterr().err
    assert_equals_plain(backbone, model, tmp_path)


def test_a_path_can_be_skipped_and_takes_with_it_those_that_need_it(llama, monkeypatch):
    monkeypatch.setattr(Engine, "device_paths", [FastPath.LAYERS, FastPath.BLOCKS, FastPath.COMPILED, FastPath.GRAPHS])
    monkeypatch.setenv("PACKTRAIN_SKIP_PATHS", "Layers, graphs")
    assert Backbone(llama, "float32").engine.paths == BASIC | {FastPath.BLOCKS}
    monkeypatch.setenv("PACKTRAIN_SKIP_PATHS", "graph")
    with pytest.raises(BadInput, match="`graph`, which is no fast path: choose from head, packing, cache, layers"):
        Backbone(llama, "float32")


def test_a_kernel_that_is_missing_is_named_and_passed_over(llama, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Engine, "device_paths", [FastPath.LAYERS, FastPath.FLASH, FastPath.GRAPHS])  # on a CPU
    backbone = Backbone(llama, "float32")
    assert backbone.engine.paths == BASIC | {FastPath.LAYERS}
    warnings = capsys.readouterr().err
    assert "self-check of flash attention failed (" in warnings and "self-check of CUDA graphs failed (" in warnings
    assert_equals_plain(backbone, llama, tmp_path)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("owner", "name", "wrong", "path", "seen_in"),
    [
        (kernels._Gate, "backward", lambda _, upstream: upstream.repeat(1, 2), FastPath.LAYERS, "gradients"),
        (kernels, "_swap_halves", lambda heads: heads, FastPath.LAYERS, "states"),
        (attention_cpu, "_BlockedAttention", lambda _: lambda _, query, *rest: query, FastPath.BLOCKS, "states"),
        (cuda_graphs, "record", lambda step: lambda: None, FastPath.GRAPHS, "decoded states"),
    ],
)
def test_the_self_check_finds_a_planted_fault(llama, monkeypatch, capsys, precision, owner, name, wrong, path, seen_in):
    monkeypatch.setattr(Engine, "device_paths", [path])
    monkeypatch.setattr(cuda_graphs, "rehearse", lambda step: step())
    monkeypatch.setattr(owner, name, wrong)
    assert Backbone(llama, precision).engine.paths == BASIC
    assert f"self-check of {path} failed (its {seen_in} are off by" in capsys.readouterr().err


def test_the_meter_agrees_with_torchs_count_of_the_products(lean_model):
    backbone, batch = Backbone(lean_model, "float32"), tiny.random_examples(3)
    policy, sizes = Policy.new(backbone, LoraConfig(rank=1), 0), backbone.dims
    (row,) = backbone.pack(batch)
    with FlopCounterMode(display=False) as counter:
        sft.backward(policy, batch)
    counts = counter.get_flop_counts()["Global"]
    attention = 3 * 2 * 2 * row.segments.links * sizes.layers * sizes.heads * sizes.head_size
    frozen_and_adapters = counts[torch.ops.aten.mm] + counts.get(torch.ops.aten.addmm, 0)
    assert frozen_and_adapters * 0.97 < backbone.flop_counter.flops - attention < frozen_and_adapters
