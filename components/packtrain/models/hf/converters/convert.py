"""A checkpoint's folder as a plain Hugging Face one."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packtrain.json_files import BASE_FOLDER, read_config
from packtrain.models.hf.converters.registry import kind_of, native_config
from packtrain.models.hf.converters.spec import Kind, Shipped
from packtrain.models.hf.converters.tokenizer import build_tokenizer, tokenizer_config
from packtrain.models.hf.converters.weights import write_weights


def native_folder(folder: Path, scratch: Path, weights: bool = True) -> Path:
    """Give `folder` itself, or under `scratch` its conversion or, for an adapter, the merged model."""
    if (folder / BASE_FOLDER).is_dir():
        from packtrain.models.export.merge_peft import (
            merge_into_base,  # peft takes seconds, which others need not spend
        )

        base = native_folder(folder / BASE_FOLDER, scratch, weights)
        return _made_once(folder, scratch, weights, lambda draft: merge_into_base(folder, base, draft, weights))
    if kind := kind_of(read_config(folder / "config.json")):
        return _made_once(folder, scratch, weights, lambda draft: _convert(folder, draft, kind, weights))
    return folder


def _made_once(folder: Path, scratch: Path, weights: bool, write: Callable[[Path], None]) -> Path:
    output = scratch / f"native-{_stamp(folder, weights)}"
    if not output.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as private:
            draft = Path(private) / output.name
            draft.mkdir()
            write(draft)
            _publish(draft, output)
    return output


def _convert(folder: Path, output: Path, kind: Kind, weights: bool) -> None:
    shipped = _shipped(folder)
    config, prompting = native_config(shipped.config), kind.prompting(shipped)
    tokenizer = build_tokenizer(folder, shipped, prompting, config["vocab_size"])
    tokenizer.save(str(output / "tokenizer.json"))
    _write(output / "tokenizer_config.json", tokenizer_config(tokenizer, shipped, prompting))
    _write(output / "config.json", config)
    declared = shipped.generation.get("eos_token_id") or []
    ends = [*map(tokenizer.token_to_id, prompting.ends), *([declared] if isinstance(declared, int) else declared)]
    _write(output / "generation_config.json", {"eos_token_id": list(dict.fromkeys(ends)), "pad_token_id": ends[0]})
    if weights:
        write_weights(folder, output, kind.layout(shipped.config))


def _shipped(folder: Path) -> Shipped:
    tokenizer = read_config(folder / "tokenizer_config.json")
    if (template := folder / "chat_template.jinja").exists():
        tokenizer["chat_template"] = template.read_text(encoding="utf-8")
    added = {number: {"content": text} for text, number in read_config(folder / "added_tokens.json").items()}
    added |= {int(number): token for number, token in tokenizer.get("added_tokens_decoder", {}).items()}
    return Shipped(
        read_config(folder / "config.json"), read_config(folder / "generation_config.json"), tokenizer, added
    )


def _stamp(folder: Path, weights: bool) -> str:
    """It changes with the folder's files, and reads none."""
    files = sorted(
        (file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir() if file.is_file()
    )
    return hashlib.sha256(repr((folder.resolve(), files, weights)).encode()).hexdigest()[:16]


def _publish(draft: Path, output: Path) -> None:
    try:
        draft.rename(output)
    except OSError:
        if not output.exists():  # or else another process was sooner, with the same files
            raise


def _write(file: Path, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=2))
