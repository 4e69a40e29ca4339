import subprocess
import sys

import pytest

from packtrain.errors import BadInput
from packtrain.models.hf.converters.registry import native_config
from tests.models.hf.converters.checkpoints import NATIVE_KIND, WINDOW, makers_config


@pytest.mark.parametrize("config", [{"model_type": "qwen2", "seq_length": 3}, {}, makers_config(NATIVE_KIND)])
def test_any_other_config_is_unchanged(config):
    assert native_config(config) == config


def test_configs_are_converted_without_the_heavy_libraries():
    script = f"""if True:
        import sys
        from packtrain.models.hf.converters.registry import native_config
        native_config({makers_config("chatglm3")})
        print(*{{"torch", "transformers", "numpy"}} & set(sys.modules))
    """
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


@pytest.mark.parametrize(
    ("ntk", "logn", "window"), [(True, False, WINDOW), (False, True, WINDOW), (False, False, 4 * WINDOW)]
)
def test_qwens_window_ends_where_its_attention_would_change(ntk, logn, window):
    config = makers_config("qwen", use_dynamic_ntk=ntk, use_logn_attn=logn)
    assert native_config(config)["max_position_embeddings"] == window


def test_internlm2_saved_by_transformers_5_keeps_its_rotation():
    published = makers_config("internlm2")
    saved = {name: value for name, value in published.items() if not name.startswith("rope")}
    saved["rope_parameters"] = {"rope_theta": 1000000, "rope_type": "dynamic", "factor": 2.0}
    assert native_config(saved) == native_config(published)


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("baichuan2", {"max_position_embeddings": ...}, "ALiBi"),
        ("baichuan2", {"hidden_size": 5120}, "ALiBi"),
        ("baichuan2", {"quantization_config": {"load_in_4bit": True}}, "quantized"),
        ("chatglm2", {"quantization_bit": 4}, "quantized"),
        ("chatglm2", {"pre_seq_len": 128}, "prefix"),
        ("chatglm2", {"position_encoding_2d": True, "padded_vocab_size": ...}, "first ChatGLM"),
        ("chatglm3", {"padded_vocab_size": 151552, "_name_or_path": "THUDM/glm-4-9b"}, "-hf"),
        ("chatglm3", {"_name_or_path": "checkpoint-300"}, "_name_or_path"),
        ("chatglm3", {"apply_residual_connection_post_layernorm": True}, "apply_residual"),
        ("qwen", {"visual": {"layers": 48}}, "Qwen-VL"),
        ("qwen", {"rotary_pct": 0.5}, "rotary_pct"),
        ("qwen", {"seq_length": ...}, "no `seq_length`"),
        ("internlm2", {"rope_scaling": {"type": "yarn", "factor": 2}}, "yarn"),
        ("internlm2", {"architectures": ["InternLM2ForRewardModel"]}, "reward"),
    ],
)
def test_what_does_not_map_is_refused_with_the_reason(kind, changes, reason):
    config = {name: value for name, value in makers_config(kind, **changes).items() if value is not ...}
    with pytest.raises(BadInput, match=reason):
        native_config(config)
