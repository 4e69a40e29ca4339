"""Builds a fast tokenizer from a SentencePiece or tiktoken file, with the makers' special tokens and chat format."""

import re
from base64 import b64decode
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, processors
from tokenizers.models import BPE
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from packtrain.errors import BadInput, loading
from packtrain.models.hf.converters.spec import SourceFiles, TokenizerSpec

_SPACE = "▁"
_TOKEN_FLAGS = ("special", "lstrip", "rstrip")


def build_tokenizer(folder: Path, source: SourceFiles, spec: TokenizerSpec, embeddings: int) -> Tokenizer:
    # Saving with transformers 4 can leave added tokens that the model has no embedding for.
    added = {number: token for number, token in source.added_tokens.items() if number < embeddings}
    tokenizer = _vocabulary(folder / spec.vocabulary_file, spec, added)
    if (count := tokenizer.get_vocab_size()) > embeddings:
        raise BadInput(
            f"The model in {folder} has {embeddings} embeddings for {count} tokens: save it with its own tokenizer."
        )
    for number, token in sorted(added.items()):
        if tokenizer.id_to_token(number) == token["content"]:
            flags = {flag: token.get(flag, False) for flag in _TOKEN_FLAGS}
            tokenizer.add_tokens([AddedToken(token["content"], normalized=False, **flags)])
    special = [_text(tokenizer, token) for token in (*spec.markers, *spec.start, *spec.ends)]
    tokenizer.add_special_tokens([AddedToken(text, special=True, normalized=False) for text in special])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[*spec.start, "$A"],
        pair=[*spec.start, "$A", "$B"],
        special_tokens=[(text, tokenizer.token_to_id(text)) for text in spec.start],
    )
    return tokenizer


def tokenizer_config(tokenizer: Tokenizer, source: SourceFiles, spec: TokenizerSpec) -> dict[str, Any]:
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a family's own class would rebuild the pipeline its own way
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        "bos_token": spec.start[-1] if spec.start else None,
        "eos_token": spec.ends[0],
        "pad_token": spec.ends[0],
        "chat_template": _chat_template(tokenizer, source, spec),
    }
    return {name: value for name, value in config.items() if value is not None}


def _vocabulary(file: Path, spec: TokenizerSpec, added: dict[int, Any]) -> Tokenizer:
    if not file.is_file():
        raise BadInput(f"{file.parent} has no {file.name}: copy it from the model's makers.")
    if file.suffix == ".tiktoken":
        return _read_tiktoken(file, spec.appended)
    return _read_sentencepiece(file, spec.appended, {number: token["content"] for number, token in added.items()})


def _text(tokenizer: Tokenizer, token: str | int) -> str:
    text = tokenizer.id_to_token(token) if isinstance(token, int) else token
    if text is None or tokenizer.token_to_id(text) is None:
        raise BadInput(f"The model's vocabulary has no token `{token}`: use the one that its makers publish.")
    return text


def _chat_template(tokenizer: Tokenizer, source: SourceFiles, spec: TokenizerSpec) -> Any:
    if spec.keeps_own_template and (own := source.tokenizer.get("chat_template")):
        return own
    template = spec.chat_template
    for place, marker in enumerate(spec.markers):
        template = template and template.replace(f"MARKER_{place}", _text(tokenizer, marker))
    return template


def _read_tiktoken(file: Path, appended: Sequence[str]) -> Tokenizer:
    """Qwen2 normalises and splits text as the first Qwen does."""
    letters = bytes_to_unicode()
    with loading(str(file)):
        rows = [line.split() for line in file.read_bytes().splitlines() if line]
        ids = {"".join(letters[byte] for byte in b64decode(token)): int(rank) for token, rank in rows}
    merges: Any = _merges(sorted(ids, key=ids.__getitem__), ids)
    ids |= {token: number for number, token in enumerate(appended, len(ids))}
    tokenizer: Tokenizer = Qwen2Tokenizer(vocab=ids, merges=merges).backend_tokenizer
    return tokenizer


def _read_sentencepiece(file: Path, appended: Sequence[str], renamed: Mapping[int, str]) -> Tokenizer:
    """`renamed` may go past the file's last id, but `appended` comes first there."""
    model = _sentencepiece_model(file)
    texts = dict(enumerate(piece.piece for piece in model.pieces)) | dict(renamed)
    texts |= dict(enumerate(appended, len(model.pieces)))
    ids = {text: number for number, text in texts.items()}
    kept = [piece for number, piece in enumerate(model.pieces) if texts[number] == piece.piece]
    ordinary = [piece.piece for piece in sorted(kept, key=lambda piece: -piece.score) if piece.type == piece.NORMAL]
    # A user-defined piece is found before any merge, and takes part in none. A single character is found anyway.
    whole = [piece.piece for piece in kept if piece.type == piece.USER_DEFINED and len(piece.piece) > 1]
    spec = model.trainer_spec
    prefixes = model.normalizer_spec.add_dummy_prefix
    merges = _merges(ordinary, set(ordinary))
    tokenizer = Tokenizer(BPE(ids, merges, unk_token=spec.unk_piece, fuse_unk=True, byte_fallback=spec.byte_fallback))
    tokenizer.normalizer = _normalizer(prefixes, whole)
    unprefix = [decoders.Strip(" ", left=1)] if prefixes else []
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse(), *unprefix]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in whole])
    return tokenizer


def _sentencepiece_model(file: Path) -> Any:
    from sentencepiece import sentencepiece_model_pb2  # no part of the torch stack

    schema: Any = sentencepiece_model_pb2  # its classes are made at import
    with loading(str(file)):
        model = schema.ModelProto.FromString(file.read_bytes())
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    rewrites = normalizer.precompiled_charsmap or normalizer.remove_extra_whitespaces
    if trainer.model_type != trainer.BPE or trainer.treat_whitespace_as_suffix or rewrites:
        raise BadInput(
            f"{file} is not a BPE vocabulary that leaves text as it is: use the one that its makers publish."
        )
    return model


def _normalizer(prefixes: bool, whole: Sequence[str]) -> normalizers.Normalizer:
    """It sees each text between special tokens alone, as SentencePiece does under the makers' code."""
    steps: list[normalizers.Normalizer] = [normalizers.Replace(" ", _SPACE)]
    if prefixes:
        steps.append(normalizers.Prepend(_SPACE))
    if prefixes and whole:
        # It is also run on these pieces themselves, which would then be found only after a space.
        steps.append(normalizers.Replace(Regex(rf"\A{_SPACE}(?=(?:{'|'.join(map(re.escape, whole))})\z)"), ""))
    return normalizers.Sequence(steps)


def _merges(best_first: Sequence[str], parts: Collection[str]) -> list[tuple[str, str]]:
    """Neither library lists merges: each joins whichever two neighbours make the best token."""
    return [
        (token[:cut], token[cut:])
        for token in best_first
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in parts and token[cut:] in parts
    ]
