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
from packtrain.models.ops import attention_cpu, frozen_linear, kernels, kernels_eager
from packtrain.models.ops.attention import SdpaAttention, Segments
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
        (completions,) = generate(role, [[5, 6, 7]], SamplingConfig(4, 1.0), [], [0])
        plain.assert_close(torch.tensor(completions.logprobs), plain.logprobs(expected, [5, 6, 7], completions.ids))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_family_passes_the_self_check(fusable_model, precision, capsys):
    assert Backbone(fusable_model, precision).engine.paths == BASIC | {FastPath.LAYERS, FastPath.BLOCKS}
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("kept", [0, 10_000])
@pytest.mark.parametrize("paths", [[], [FastPath.LAYERS], [FastPath.BLOCKS], [FastPath.LAYERS, FastPath.BLOCKS]])
def test_any_choice_of_paths_equals_plain_transformers_with_or_without_activation_checkpointing(
    fusable_model, tmp_path, monkeypatch, paths, kept
):
    monkeypatch.setattr(Engine, "device_paths", paths)
    backbone = Backbone(fusable_model, "float32")
    backbone.token_budget.activations = kept
    assert backbone.engine.paths == BASIC | set(paths)
    assert_equals_plain(backbone, fusable_model, tmp_path)


@pytest.mark.parametrize("targets", [("k_proj",), ("v_proj", "up_proj"), ("down_proj",)])
def test_an_adapter_on_part_of_a_fused_linear(llama, tmp_path, targets):
    assert_equals_plain(Backbone(llama, "float32"), llama, tmp_path, targets)


def test_prepacked_weights_equal_plain_ones_and_take_their_place(fusable_model, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "linear_class_for", lambda _: frozen_linear.OneDnnLinear)  # float32 shows any fault
    backbone = Backbone(fusable_model, "float32")
    assert isinstance(backbone.engine.lm_head, frozen_linear.OneDnnLinear)
    freed = [weight for weight in backbone.model.parameters() if weight.untyped_storage().nbytes() == 4]
    assert sum(weight.numel() for weight in freed) == backbone.dims.num_layers * backbone.dims.layer_params
    assert_equals_plain(backbone, fusable_model, tmp_path)


@given(
    seed=st.integers(0, 999), block=st.integers(1, 40), group=st.integers(1, 3), window=st.none() | st.integers(1, 20)
)
def test_blocked_attention_equals_plain_attention(seed, block, group, window):
    examples, generator = tiny.random_examples(4, seed, answers=(0, 3)), torch.Generator().manual_seed(seed)
    tokens, segments = sum(example.tokens for example in examples), Segments(examples, CPU)
    inputs = [torch.randn(tokens, heads, 4, generator=generator).requires_grad_() for heads in (2 * group, 2, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention_cpu, "BLOCK_TOKENS", block)
        outputs = [kind(segments)(0, *inputs, 0.7, window) for kind in (attention_cpu.blocked_attention, SdpaAttention)]
    plain.assert_close(*outputs)
    plain.assert_close(*(torch.autograd.grad(output, inputs, inputs[0].detach()) for output in outputs))


def test_a_long_sequence_gets_the_attention_whose_memory_is_linear():
    segments = Segments([Example([1] * attention_cpu.MAX_KEYS, [[2]])], CPU)
    assert isinstance(attention_cpu.blocked_attention(segments), SdpaAttention)


def test_a_shared_prompts_keys_stand_before_each_answers():
    segments = Segments([Example([1], [[2]]), Example([1, 2], [[3], [4, 5]])], CPU)
    assert (segments.query_lens, segments.key_lens) == ([2, 2, 1, 2], [2, 2, 3, 4])
    assert segments.expand_kv(torch.arange(7)).tolist() == [0, 1, 2, 3, 2, 3, 4, 2, 3, 5, 6]
    assert segments.query_key_pairs == (1 + 2) + (1 + 2) + 3 + (3 + 4)


def test_a_model_that_the_fused_forward_gets_wrong_takes_the_plain_path(tmp_path, capsys):
    model = tiny.save_model("llama", tmp_path / "model", hidden_act="relu")
    backbone = Backbone(model, "float32")
    assert backbone.engine.paths == BASIC | {FastPath.BLOCKS}
    assert "the self-check of the fused forward failed (its hidden states are off by" in capsys.readouterr().err
    assert_equals_plain(backbone, model, tmp_path)


def test_a_path_can_be_skipped_and_takes_with_it_those_that_need_it(llama, monkeypatch):
    monkeypatch.setattr(Engine, "device_paths", [FastPath.LAYERS, FastPath.BLOCKS, FastPath.GRAPHS])
    monkeypatch.setenv("PACKTRAIN_SKIP_PATHS", "Layers, graphs")
    assert Backbone(llama, "float32").engine.paths == BASIC | {FastPath.BLOCKS}
    monkeypatch.setenv("PACKTRAIN_SKIP_PATHS", "packing")
    assert Backbone(llama, "float32").engine.paths == {FastPath.HEAD, FastPath.CACHE}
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
        (kernels_eager._SwiGlu, "backward", lambda _, upstream: upstream.repeat(1, 2), FastPath.LAYERS, "gradients"),
        (kernels, "swap_halves", lambda heads: heads, FastPath.LAYERS, "hidden states"),
        (attention_cpu, "_BlockedAttention", lambda _: lambda _, query, *rest: query, FastPath.BLOCKS, "hidden states"),
        (cuda_graphs, "capture", lambda step: lambda: None, FastPath.GRAPHS, "decoded hidden states"),
    ],
)
def test_the_self_check_finds_a_planted_fault(llama, monkeypatch, capsys, precision, owner, name, wrong, path, seen_in):
    monkeypatch.setattr(Engine, "device_paths", [path])
    monkeypatch.setattr(cuda_graphs, "run_without_sync", lambda step: step())
    monkeypatch.setattr(owner, name, wrong)
    assert Backbone(llama, precision).engine.paths == BASIC
    assert f"self-check of {path} failed (its {seen_in} are off by" in capsys.readouterr().err


def test_a_gradient_that_is_off_on_one_probe_alone_costs_no_path(llama, monkeypatch, capsys):
    right, calls = kernels_eager._SwiGlu.backward, iter([100.0])
    monkeypatch.setattr(
        kernels_eager._SwiGlu, "backward", lambda ctx, upstream: next(calls, 1.0) * right(ctx, upstream)
    )
    assert FastPath.LAYERS in Backbone(llama, "bfloat16").engine.paths
    assert next(calls, None) is None and "self-check" not in capsys.readouterr().err


def test_the_flop_counter_agrees_with_torchs_count_of_the_matmuls(fusable_model):
    backbone, batch = Backbone(fusable_model, "float32"), tiny.random_examples(3)
    policy, dims = Policy.new(backbone, LoraConfig(rank=1, targets=("query-value",)), 0), backbone.dims
    (packed,) = backbone.pack(batch)
    aten = torch.ops.aten
    in_place = {aten.addmm_: lambda _total, left, right, **_: 2 * left.numel() * right[1]}  # which torch leaves out
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        sft.backward(policy, batch)
    counts = counter.get_flop_counts()["Global"]
    attention = 3 * 2 * 2 * packed.segments.query_key_pairs * dims.num_layers * dims.num_heads * dims.head_dim
    frozen_and_adapters = sum(counts.get(operator, 0) for operator in (aten.mm, aten.addmm, aten.addmm_))
    assert frozen_and_adapters * 0.97 < backbone.flop_counter.flops - attention < frozen_and_adapters
