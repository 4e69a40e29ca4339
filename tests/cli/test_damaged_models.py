"""A model that cannot load is refused before it is stored, or a GPU is asked for."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests import tiny
from tests.peft_adapters import change, load, save_adapter

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 417024\n"
WEIGHTS = "model.safetensors"


def truncate(file, keep=0.9):
    file.write_bytes(file.read_bytes()[: int(keep * file.stat().st_size)])


def shard(folder):
    model = load(folder)
    model.save_pretrained(folder / "shards", max_shard_size="200KB")
    (folder / WEIGHTS).unlink()
    shutil.copytree(folder / "shards", folder, dirs_exist_ok=True)
    return sorted(folder.glob("model-*"))


def pickle(folder, **options):
    torch.save(load_file(folder / WEIGHTS), folder / "pytorch_model.bin", **options)
    (folder / WEIGHTS).unlink()
    return folder / "pytorch_model.bin"


def without_index(folder):
    shard(folder)
    (folder / f"{WEIGHTS}.index.json").unlink()


def without_head(folder, file=None):
    file = file or folder / WEIGHTS
    save_file({key: weight.clone() for key, weight in load_file(file).items() if key != "lm_head.weight"}, file)


PLAIN_TO_SEE = {
    "truncated": (lambda at: truncate(at / WEIGHTS), "model.safetensors is truncated"),
    "truncated header": (lambda at: truncate(at / WEIGHTS, 0.001), "model.safetensors is truncated"),
    "empty": (lambda at: truncate(at / WEIGHTS, 0), "at 0 bytes: copy the model again"),
    "pointer": (lambda at: (at / WEIGHTS).write_text(POINTER), "model.safetensors is a Git LFS pointer"),
    "tokenizer pointer": (lambda at: (at / "tokenizer.json").write_text(POINTER), "run `git lfs pull`"),
    "missing shard": (lambda at: shard(at)[1].unlink(), "lacks model-00002-of"),
    "truncated shard": (lambda at: truncate(shard(at)[1]), "safetensors is truncated"),
    "no index": (without_index, "nor an index"),
    "truncated bin": (lambda at: truncate(pickle(at)), "pytorch_model.bin is truncated"),
    "bin pointer": (lambda at: pickle(at).write_text(POINTER), "pytorch_model.bin is a Git LFS pointer"),
}
FOUND_BY_LOADING = {
    "missing weight": (without_head, "lacks weights such as lm_head.weight"),
    "missing in a shard": (lambda at: [without_head(at, file) for file in shard(at)], "lacks weights such as lm_head"),
    "shape": (lambda at: change(at / "config.json", intermediate_size=64), "[48, 96], where its config.json asks"),
    "old bin": (lambda at: truncate(pickle(at, _use_new_zipfile_serialization=False)), "does not load"),
}
DAMAGE = PLAIN_TO_SEE | FOUND_BY_LOADING


@pytest.fixture
def model(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "model")


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_import_refuses_it_and_stores_nothing(packtrain, model, damage, message):
    damage(model)
    error = json.loads(packtrain("models", "import", "desk", model, "--store", "store", "--json", status=2).stdout)
    assert message in error["error"] and str(model) in error["error"] and not Path("store").exists()


@pytest.mark.parametrize(
    "reshape",
    [shard, pickle, lambda at: (at / "tokenizer.model").write_text(POINTER)],
    ids=["shards", "bin", "a pointer that is never read"],
)
def test_a_whole_model_is_imported(packtrain, model, reshape):
    reshape(model)
    packtrain("models", "import", "desk", model, "--store", "store")


@pytest.mark.parametrize("key", ["model", "judge.model", "reward.model", "distill.teacher"])
def test_check_refuses_it_under_any_key(packtrain, tiny_recipe, model, key):
    if key.endswith(".model"):
        tiny.save_classifier(model, labels=["score"])
    truncate(model / WEIGHTS)
    pipeline = "distill" if "distill" in key else "stackllama"
    refused = packtrain("check", tiny_recipe, f"--set={key}={model}", f"--set=pipeline={pipeline}", status=2)
    assert "is truncated" in refused.stderr


def test_pinning_finds_it_without_torch_even_in_an_adapters_base(model, tmp_path):
    save_adapter(model, tmp_path / "adapter")
    truncate(pickle(model))
    script = f"""if True:
        import sys
        from packtrain.errors import BadInput
        from packtrain.store.hf.pinned_model import PinnedModel
        try:
            PinnedModel.pin("{tmp_path}/adapter")
        except BadInput as error:
            print(error, "torch" in sys.modules)
    """
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "pytorch_model.bin is truncated" in said and said.endswith("False\n")
