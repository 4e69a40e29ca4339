"""The first Qwen, as Qwen2."""

from typing import Any

from packtrain.errors import BadInput
from packtrain.models.hf.converters import spec
from packtrain.models.hf.converters.spec import QKV, Config, Converter, SourceFiles, TokenizerSpec, WeightMapping

_WEIGHTS = WeightMapping(
    {
        "transformer.wte": "model.embed_tokens",
        "transformer.h": "model.layers",
        "transformer.ln_f": "model.norm",
        "ln_1": "input_layernorm",
        "ln_2": "post_attention_layernorm",
        "attn.c_attn": QKV,
        "attn.c_proj": "self_attn.o_proj",
        "mlp.w1": "mlp.up_proj",
        "mlp.w2": "mlp.gate_proj",
        "mlp.c_proj": "mlp.down_proj",
    }
)
_SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>", *(f"<|extra_{number}|>" for number in range(205)))
_CHAT = spec.chatml(
    "{% if messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\\nYou are a helpful assistant.<|im_end|>\\n' }}{% endif %}"
)


def _config(config: Config) -> dict[str, Any]:
    if "visual" in config or "audio" in config:
        raise BadInput("Qwen-VL and Qwen-Audio have encoders that Qwen2 lacks: choose a Qwen for text.")
    if config.get("rotary_pct", 1) != 1 or not config.get("no_bias", True):
        raise BadInput("Qwen2 has no place for this Qwen's `rotary_pct` or `no_bias`: choose a published Qwen.")
    # Past `seq_length` these two change the attention. Up to it they do nothing.
    stretches = config.get("use_dynamic_ntk", True) or config.get("use_logn_attn", True)
    return {
        "model_type": "qwen2",
        "architectures": ["Qwen2ForCausalLM"],
        **spec.picked(config, "vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads"),
        "num_key_value_heads": config["num_attention_heads"],
        "intermediate_size": config["intermediate_size"] // 2,
        "max_position_embeddings": config["seq_length" if stretches else "max_position_embeddings"],
        "hidden_act": "silu",
        "rms_norm_eps": config.get("layer_norm_epsilon", 1e-6),
        "rope_theta": float(config.get("rotary_emb_base", 10000)),
        "use_sliding_window": False,
    }


def _tokenizer(source: SourceFiles) -> TokenizerSpec:
    if source.tokenizer.get("extra_vocab_file"):
        raise BadInput("This Qwen's vocabulary is extended by `extra_vocab_file`: choose one with only qwen.tiktoken.")
    base = TokenizerSpec("qwen.tiktoken", appended=_SPECIAL, markers=_SPECIAL, ends=["<|endoftext|>"])
    if source.generation.get("chat_format") != "chatml":
        return base
    return base._replace(ends=["<|endoftext|>", "<|im_end|>", "<|im_start|>"], chat_template=_CHAT)


QWEN = Converter(_config, lambda _: _WEIGHTS, _tokenizer)
