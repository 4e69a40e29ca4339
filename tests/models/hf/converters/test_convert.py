import json
import shutil

import pytest

from packtrain.errors import BadInput
from packtrain.models.hf.converters.convert import native_folder
from tests.models.hf.converters.checkpoints import KINDS, NATIVE_KIND, save_checkpoint


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_native_folder_is_used_as_it_is(tmp_path):
    source = save_checkpoint(NATIVE_KIND, tmp_path / "source")
    assert native_folder(source, tmp_path / "scratch") == source
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_the_same_anywhere_and_names_no_remote_code(kind, tmp_path):
    source = save_checkpoint(kind, tmp_path / "source")
    files = contents(native_folder(source, tmp_path / "one"))
    assert files == contents(native_folder(shutil.copytree(source, tmp_path / "copy"), tmp_path / "other"))
    assert not {"auto_map", "rope_parameters"} & set(json.loads(files["config.json"]))
    assert "auto_map" not in json.loads(files["tokenizer_config.json"])


def test_one_scratch_serves_several_calls(tmp_path):
    source, scratch = save_checkpoint("qwen", tmp_path / "a" / "model"), tmp_path / "scratch"
    assert not list(native_folder(source, scratch, weights=False).glob("model*"))
    whole = native_folder(source, scratch)
    assert list(whole.glob("model*.safetensors"))
    assert native_folder(source, scratch) == whole
    assert native_folder(save_checkpoint("qwen", tmp_path / "b" / "model"), scratch) != whole
    changed = native_folder(save_checkpoint("qwen", source, seq_length=64), scratch)
    assert json.loads((changed / "config.json").read_bytes())["max_position_embeddings"] == 64


def test_weights_are_needed_only_if_they_are_asked_for(tmp_path):
    source = save_checkpoint("chatglm3", tmp_path / "source")
    for shard in source.glob("*.bin"):
        shard.unlink()
    assert (native_folder(source, tmp_path, weights=False) / "tokenizer.json").exists()
    with pytest.raises(BadInput, match="no weights"):
        native_folder(source, tmp_path)
