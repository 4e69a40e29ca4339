"""Baichuan-7B and Baichuan2-7B, as Llama."""

from typing import Any

from packtrain.errors import BadInput
from packtrain.models.hf.converters import spec
from packtrain.models.hf.converters.spec import QKV, Config, Converter, SourceFiles, TokenizerSpec, WeightMapping

_FIRST_VOCABULARY = 64000
_HIDDEN_SIZE_OF_13B = 5120

# The makers' `chat` puts no end token after an earlier answer.
_CHAT = (
    "{% for message in messages %}"
    "{% if message['role'] == 'user' %}MARKER_0{% elif message['role'] == 'assistant' %}MARKER_1{% endif %}"
    "{{ message['content'] }}{% if loop.last and message['role'] == 'assistant' %}</s>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}MARKER_1{% endif %}"
)


def _config(config: Config) -> dict[str, Any]:
    if "max_position_embeddings" not in config or config["hidden_size"] == _HIDDEN_SIZE_OF_13B:
        raise BadInput("Baichuan's 13B models place tokens by ALiBi, which Llama cannot do: choose Baichuan2-7B.")
    return spec.llama(config)


def _weights(config: Config) -> WeightMapping:
    # Both generations have one `model_type`. The first spells its class with a capital C.
    is_first = "BaiChuanForCausalLM" in (config.get("architectures") or ()) or config["vocab_size"] == _FIRST_VOCABULARY
    return WeightMapping({"self_attn.W_pack": QKV}, norm_head=not is_first)


def _tokenizer(source: SourceFiles) -> TokenizerSpec:
    roles = [source.generation.get("user_token_id"), source.generation.get("assistant_token_id")]
    markers = [role for role in roles if role is not None]
    return TokenizerSpec(
        start=spec.llama_start(source), markers=markers, chat_template=_CHAT if markers == roles else None
    )


BAICHUAN = Converter(_config, _weights, _tokenizer)
