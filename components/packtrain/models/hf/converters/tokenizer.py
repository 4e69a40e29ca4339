"""A checkpoint's tokenizer, with the special tokens and the chat format that its makers keep in code."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, processors

from packtrain.errors import BadInput
from packtrain.models.hf.converters.spec import Prompting, Shipped
from packtrain.models.hf.converters.vocabularies import read_sentencepiece, read_tiktoken

_TOKEN_FLAGS = ("special", "lstrip", "rstrip")


def build_tokenizer(folder: Path, shipped: Shipped, prompting: Prompting, embeddings: int) -> Tokenizer:
    # Saving with transformers 4 can leave added tokens that the model has no embedding for.
    added = {number: token for number, token in shipped.added_tokens.items() if number < embeddings}
    tokenizer = _vocabulary(folder / prompting.vocabulary_file, prompting, added)
    if (count := tokenizer.get_vocab_size()) > embeddings:
        raise BadInput(
            f"The model in {folder} has {embeddings} embeddings for {count} tokens: save it with its own tokenizer."
        )
    for number, token in sorted(added.items()):
        if tokenizer.id_to_token(number) == token["content"]:
            flags = {flag: token.get(flag, False) for flag in _TOKEN_FLAGS}
            tokenizer.add_tokens([AddedToken(token["content"], normalized=False, **flags)])
    special = [_text(tokenizer, token) for token in (*prompting.markers, *prompting.start, *prompting.ends)]
    tokenizer.add_special_tokens([AddedToken(text, special=True, normalized=False) for text in special])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[*prompting.start, "$A"],
        pair=[*prompting.start, "$A", "$B"],
        special_tokens=[(text, tokenizer.token_to_id(text)) for text in prompting.start],
    )
    return tokenizer


def tokenizer_config(tokenizer: Tokenizer, shipped: Shipped, prompting: Prompting) -> dict[str, Any]:
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a family's own class would rebuild the pipeline its own way
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        "bos_token": prompting.start[-1] if prompting.start else None,
        "eos_token": prompting.ends[0],
        "pad_token": prompting.ends[0],
        "chat_template": _chat_template(tokenizer, shipped, prompting),
    }
    return {name: value for name, value in config.items() if value is not None}


def _vocabulary(file: Path, prompting: Prompting, added: dict[int, Any]) -> Tokenizer:
    if not file.is_file():
        raise BadInput(f"{file.parent} has no {file.name}: copy it from the model's makers.")
    if file.suffix == ".tiktoken":
        return read_tiktoken(file, prompting.appended)
    return read_sentencepiece(file, prompting.appended, {number: token["content"] for number, token in added.items()})


def _text(tokenizer: Tokenizer, token: str | int) -> str:
    text = tokenizer.id_to_token(token) if isinstance(token, int) else token
    if text is None or tokenizer.token_to_id(text) is None:
        raise BadInput(f"The model's vocabulary has no token `{token}`: use the one that its makers publish.")
    return text


def _chat_template(tokenizer: Tokenizer, shipped: Shipped, prompting: Prompting) -> Any:
    if prompting.keeps_own_template and (own := shipped.tokenizer.get("chat_template")):
        return own
    template = prompting.chat_template
    for place, marker in enumerate(prompting.markers):
        template = template and template.replace(f"MARKER_{place}", _text(tokenizer, marker))
    return template
