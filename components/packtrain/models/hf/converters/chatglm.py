"""ChatGLM2 and ChatGLM3, as GLM."""

import re
from typing import Any

from packtrain.errors import BadInput
from packtrain.models.hf.converters import spec
from packtrain.models.hf.converters.spec import QKV, Config, Converter, SourceFiles, TokenizerSpec, WeightMapping

_WEIGHTS = WeightMapping(
    {
        "transformer.embedding.word_embeddings": "model.embed_tokens",
        "transformer.encoder.layers": "model.layers",
        "transformer.encoder.final_layernorm": "model.norm",
        "transformer.output_layer": "lm_head",
        "self_attention.query_key_value": QKV,
        "self_attention.dense": "self_attn.o_proj",
        "dense_h_to_4h": "gate_up_proj",
        "dense_4h_to_h": "down_proj",
    }
)
_AS_PUBLISHED = {
    "rmsnorm": True,
    "post_layer_norm": True,
    "multi_query_attention": True,
    "add_bias_linear": False,
    "apply_residual_connection_post_layernorm": False,
}
_GLM4_VOCABULARY = 151552

# The makers' names are `sop` and `eop`, which a tokenizer would find in "philosophy" and "people".
_APPENDED = ("[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>")
_START = ("[gMASK]", "<sop>")
_ROLES = ("<|system|>", "<|user|>", "<|assistant|>", "<|observation|>")

# A space before a text is the one that SentencePiece adds where the makers encode that text by itself.
_SECOND_CHAT = (
    "[gMASK]<sop>{% set round = namespace(number=0) %}{% for message in messages %}"
    "{% if message['role'] == 'system' %}{{ message['content'] + '\\n\\n' }}"
    "{% elif message['role'] == 'user' %}{% set round.number = round.number + 1 %}"
    "{{ '[Round ' ~ round.number ~ ']\\n\\n问\uff1a' + message['content'] + '\\n\\n' }}"
    "{% elif loop.last %}{{ '答\uff1a ' + message['content'] + '</s>' }}"
    "{% else %}{{ '答\uff1a' + message['content'] + '\\n\\n' }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}答\uff1a{% endif %}"
)
# The model ends an answer by giving the user the next turn.
_THIRD_CHAT = (
    "[gMASK]<sop>{% for message in messages %}"
    "{{ '<|' + message['role'] + '|>\\n' }}{% if message['content'] %}{{ ' ' + message['content'] }}{% endif %}"
    "{% if loop.last and message['role'] == 'assistant' %}<|user|>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def _config(config: Config) -> dict[str, Any]:
    _refuse_others(config)
    return {
        "model_type": "glm",
        "architectures": ["GlmForCausalLM"],
        **spec.picked(config, "hidden_size", "num_attention_heads"),
        "vocab_size": config["padded_vocab_size"],
        "intermediate_size": config["ffn_hidden_size"],
        "num_hidden_layers": config["num_layers"],
        "num_key_value_heads": config["multi_query_group_num"],
        "head_dim": config["kv_channels"],
        "max_position_embeddings": config["seq_length"],
        "hidden_act": "silu",
        "rms_norm_eps": config.get("layernorm_epsilon", 1e-5),
        "attention_bias": config.get("add_qkv_bias", False),
        "partial_rotary_factor": 0.5,
        **_rope(config),
        "eos_token_id": config.get("eos_token_id", 2),
    }


def _refuse_others(config: Config) -> None:
    if "position_encoding_2d" in config or "inner_hidden_size" in config:
        raise BadInput("The first ChatGLM reads its prompt in both directions, which GLM cannot do: choose ChatGLM3.")
    if config["padded_vocab_size"] == _GLM4_VOCABULARY:
        raise BadInput("This is GLM-4 in its old layout: choose its makers' version whose name ends in `-hf`.")
    if config.get("pre_seq_len"):
        raise BadInput("This ChatGLM has a tuned prefix, which GLM has no place for: choose the model without it.")
    for name, published in _AS_PUBLISHED.items():
        if config.get(name, published) != published:
            raise BadInput(f"GLM has no place for this ChatGLM's `{name}`: choose a published ChatGLM2 or ChatGLM3.")


def _rope(config: Config) -> dict[str, Any]:
    """`rope_ratio` divides the positions in ChatGLM2, and multiplies the base in ChatGLM3."""
    ratio = float(config.get("rope_ratio", 1))
    if _generation(config) == 2 and ratio != 1:
        return {"rope_theta": 10000.0, "rope_scaling": {"type": "linear", "factor": ratio}}
    return {"rope_theta": 10000.0 * ratio}


def _generation(config: Config) -> int:
    """The two have the same settings and the same vocabulary file, so only a name tells them apart."""
    found = set(
        re.findall(r"chatglm[-_]?([23])(?!\d)", f"{config.get('_name_or_path')} {config.get('auto_map')}".lower())
    )
    if len(found) != 1:
        raise BadInput(
            "The model's config.json does not tell ChatGLM2 from ChatGLM3: "
            "set its `_name_or_path` to the model that it comes from, such as `THUDM/chatglm3-6b`."
        )
    return int(found.pop())


def _tokenizer(source: SourceFiles) -> TokenizerSpec:
    if _generation(source.config) == 2:
        return TokenizerSpec(appended=_APPENDED, markers=_START, start=_START, chat_template=_SECOND_CHAT)
    base = TokenizerSpec(appended=_APPENDED + _ROLES, markers=_START + _ROLES, start=_START)
    if "6b-base" in str(source.config.get("_name_or_path")).lower():
        return base
    return base._replace(ends=["</s>", "<|user|>", "<|observation|>"], chat_template=_THIRD_CHAT)


CHATGLM = Converter(_config, lambda _: _WEIGHTS, _tokenizer)
