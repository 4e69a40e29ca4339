"""InternLM, InternLM2 and InternLM2.5, as Llama."""

from typing import Any

from packtrain.errors import BadInput
from packtrain.models.hf.converters import spec
from packtrain.models.hf.converters.spec import QKV, Config, Converter, SourceFiles, TokenizerSpec, WeightMapping

_SECOND_WEIGHTS = WeightMapping(
    {
        "tok_embeddings": "embed_tokens",
        "output": "lm_head",
        "attention_norm": "input_layernorm",
        "ffn_norm": "post_attention_layernorm",
        "attention.wqkv": QKV,
        "attention.wo": "self_attn.o_proj",
        "feed_forward.w1": "mlp.gate_proj",
        "feed_forward.w2": "mlp.down_proj",
        "feed_forward.w3": "mlp.up_proj",
    },
    interleaved=True,
)
_FIRST_CHAT = (
    "<s>{% for message in messages %}"
    "{% if message['role'] == 'system' %}{{ '<|System|>:' + message['content'] + '\\n' }}"
    "{% elif message['role'] == 'user' %}{{ '<|User|>:' + message['content'] + '\\n' }}"
    "{% else %}{{ '<|Bot|>:' + message['content'] + '<eoa>\\n' }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|Bot|>:{% endif %}"
)


def _first_config(config: Config) -> dict[str, Any]:
    # Its "dynamic" RoPE differs from the plain one only past the context length.
    base = (config.get("rotary") or {}).get("base", 10000)
    return spec.llama(config) | {"attention_bias": config.get("bias", True), "rope_theta": float(base)}


def _second_config(config: Config) -> dict[str, Any]:
    if "InternLM2ForRewardModel" in (config.get("architectures") or ()):
        raise BadInput("InternLM2's reward models have a head that Llama lacks: choose one of its language models.")
    rope = config.get("rope_parameters") or {}  # if transformers 5 saved it
    return spec.llama(config) | {
        "num_key_value_heads": config.get("num_key_value_heads") or config["num_attention_heads"],
        "attention_bias": config.get("bias", True),
        "rope_theta": float(config.get("rope_theta") or rope.get("rope_theta", 10000)),
        "rope_scaling": _rope_scaling(config.get("rope_scaling") or rope),
    }


def _rope_scaling(scaling: Config) -> dict[str, Any] | None:
    name = scaling.get("type") or scaling.get("rope_type", "default")
    if name == "default":
        return None
    if name not in ("dynamic", "linear"):
        raise BadInput(f"InternLM2 has no `rope_scaling` of type `{name}`: set it to `dynamic` or `linear`.")
    return {"type": name, "factor": float(scaling["factor"])}


def _first_tokenizer(source: SourceFiles) -> TokenizerSpec:
    """No file tells a base checkpoint from a chat one, and the makers' code can chat with either."""
    return TokenizerSpec(
        markers=["<eoa>"], start=spec.llama_start(source), ends=["</s>", "<eoa>"], chat_template=_FIRST_CHAT
    )


def _second_tokenizer(source: SourceFiles) -> TokenizerSpec:
    """A chat checkpoint gives ChatML's names to spare tokens of the vocabulary."""
    base = TokenizerSpec(start=spec.llama_start(source), keeps_own_template=True)
    if all(token["content"] != "<|im_end|>" for token in source.added_tokens.values()):
        return base
    return base._replace(ends=["</s>", "<|im_end|>"], chat_template=spec.chatml("<s>"))


INTERNLM = Converter(_first_config, lambda _: WeightMapping(), _first_tokenizer)
INTERNLM2 = Converter(_second_config, lambda _: _SECOND_WEIGHTS, _second_tokenizer)
