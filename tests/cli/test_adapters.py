"""A PEFT adapter where a model is asked for, and a model with an adapter's files left beside it."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch

from packtrain.errors import BadInput
from packtrain.store.documents import digest
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.store.location import Location
from tests import runs, tiny
from tests.peft_adapters import change, load, logits, save_adapter

BRIEF = ("sft.max_steps=1", "sft.held_out=2")


@pytest.fixture
def base(fluent_model, tmp_path):
    return shutil.copytree(fluent_model, tmp_path / "base")


@pytest.fixture
def adapter(base, tmp_path):
    save_adapter(base, tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.fixture
def imported(packtrain):
    def imported(model):
        return json.loads(packtrain("models", "import", "desk", model, "--store", "store", "--json").stdout)["uri"]

    return imported


@pytest.fixture
def on_hub(tmp_path, monkeypatch):
    """Puts a folder into the hub's cache, which answers offline."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))

    def on_hub(folder, name, commit, branch="main"):
        repository = tmp_path / "cache" / f"models--owner--{name}"
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / branch).write_text(commit)

    return on_hub


def test_stray_files_change_nothing(packtrain, imported, tiny_recipe, fluent_model, base, adapter, tmp_path):
    shutil.copytree(adapter, base, dirs_exist_ok=True)
    (base / "additional_chat_templates").mkdir()
    (base / "additional_chat_templates/default.jinja").write_text(tiny.CHAT_TEMPLATE)
    results = []
    for model in (fluent_model, base):
        summary = runs.run(tiny_recipe, tmp_path / f"store-{model.name}", "pipeline=sft", *BRIEF, f"model={model}")
        assert summary["status"] == "succeeded", summary["error"]
        answer = packtrain("generate", model, "Why?", "--max-new-tokens=16", "--temperature=3").stdout
        results.append((runs.checksums(summary["steps"]["merge-sft"]["uri"]), answer, runs.checksums(imported(model))))
    assert results[0] == results[1]


def test_leftovers_are_not_loaded_from_the_hubs_cache_or_beside_a_classifier(on_hub, adapter, tmp_path):
    classifier = shutil.copytree(adapter, tiny.save_classifier(tmp_path / "classifier"), dirs_exist_ok=True)
    on_hub(classifier, "classifier", "a" * 40)
    for name in (str(classifier), "owner/classifier"):
        fetched = PinnedModel.pin(name).fetch(tmp_path)
        assert (fetched / "model.safetensors").is_file() and not any(fetched.glob("adapter*"))


def test_an_imported_adapter_is_a_plain_model_and_generates_alike(packtrain, imported, base, tmp_path):
    expected = save_adapter(base, adapter := tmp_path / "adapter")
    uri = imported(adapter)
    assert set(runs.checksums(uri)) == set(runs.checksums(base)) and imported(adapter) == uri
    torch.testing.assert_close(logits(load(uri)), expected, atol=1e-4, rtol=1e-4)
    assert str(adapter) in Path(runs.current("store")["card"]).read_text()
    answers = [packtrain("generate", model, "Why?", "--max-new-tokens=8").stdout for model in (adapter, uri)]
    assert answers[0] == answers[1]


def test_a_run_from_an_adapter_needs_only_the_stores_one_copy(imported, tiny_recipe, base, adapter, tmp_path):
    merged, store, brief = imported(adapter), f"memory://{tmp_path}/store", ("pipeline=sft", *BRIEF)

    def remove_sources(step):
        if step == "prepare":
            shutil.rmtree(base)
            shutil.rmtree(adapter)

    ours = runs.run(tiny_recipe, store, *brief, f"model={adapter}", before=remove_sources)
    assert ours["status"] == "succeeded", ours["error"]
    theirs = runs.run(tiny_recipe, tmp_path / "other", *brief, f"model={merged}")
    assert runs.checksums(ours["steps"]["merge-sft"]["uri"]) == runs.checksums(theirs["steps"]["merge-sft"]["uri"])
    plan = json.loads((Location.of(store) / "runs" / ours["run"] / "plan.json").read())
    (copy,) = (Location.of(store) / "artifacts/model").children()
    assert copy.name == PinnedModel.model_validate(plan["model"]).identity


def test_an_adapter_teaches_its_own_base(tiny_recipe, adapter, tmp_path):
    settings = f"distill={{teacher: {adapter}, max_steps: 1, held_out: 2}}"
    summary = runs.run(tiny_recipe, tmp_path / "store", "pipeline=distill", settings)
    metrics = summary["steps"]["distill"]["metrics"]
    assert abs(metrics["teacher_loss"] - metrics["loss_before"]) > 1e-3


def test_the_base_counts_in_the_identity_and_a_whole_models_is_as_it_was(base, adapter):
    whole, before = PinnedModel.pin(str(base)), PinnedModel.pin(str(adapter))
    assert whole.identity == digest(runs.checksums(base))
    assert PinnedModel.model_validate({"source": str(base), "revision": None, "files": whole.files}) == whole
    change(base / "config.json", rms_norm_eps=1e-3)
    assert PinnedModel.pin(str(adapter)).identity != before.identity


def test_an_adapter_and_its_base_may_be_on_the_hub_or_at_uris(imported, on_hub, llama, base, adapter, tmp_path):
    expected = runs.checksums(imported(adapter))
    on_hub(llama, "base", "a" * 40)
    on_hub(base, "base", "b" * 40, "v1")
    change(adapter / "adapter_config.json", base_model_name_or_path="owner/base", revision="v1")
    on_hub(adapter, "adapter", "c" * 40)
    assert PinnedModel.pin("owner/adapter").base.revision == "b" * 40
    assert runs.checksums(imported("owner/adapter")) == expected
    remote = Location.of(f"memory://{tmp_path}")
    change(adapter / "adapter_config.json", base_model_name_or_path=str(remote / "base"))
    for file in (*base.iterdir(), *adapter.iterdir()):
        (remote / file.parent.name / file.name).upload(file)
    assert runs.checksums(imported(remote / "adapter")) == expected


def test_the_hubs_listing_shows_a_missing_shard(on_hub, base, monkeypatch):
    (base / "model.safetensors").rename(base / "model-1.safetensors")
    index = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    (base / "model.safetensors.index.json").write_text(json.dumps(index))
    on_hub(base, "base", "a" * 40)
    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename=file.name) for file in base.iterdir()])
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: listing)
    with pytest.raises(BadInput, match=r"lacks model-2\.safetensors"):
        PinnedModel.pin("owner/base")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base_model_name_or_path": None}, "names no base model: set `base_model_name_or_path`"),
        ({"base_model_name_or_path": "/gone"}, "It is the base model of the adapter"),
        ({"base_model_name_or_path": "owner/gone"}, "It is the base model of the adapter"),
        ({"base_model_name_or_path": "./adapter"}, "is its own base model"),
        ({"base_model_name_or_path": "s3://key:marker@bucket/base"}, "has a secret in its base model's URI"),
        ({"peft_type": "PROMPT_TUNING"}, "is of type PROMPT_TUNING"),
        ({"task_type": "SEQ_CLS"}, "is for the task SEQ_CLS"),
        ({"init_lora_weights": "pissa"}, "changes the base model's weights"),
        ({"target_modules": ["c_attn"]}, "cannot be merged into its base model"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(packtrain, adapter, changes, message):
    change(adapter / "adapter_config.json", **changes)
    refused = packtrain("models", "import", "desk", adapter, "--store", "store", "--json", status=2)
    assert message in json.loads(refused.stdout)["error"] and "marker" not in refused.output
    assert not Path("store").exists()


def test_check_refuses_an_adapter_as_a_judge_or_on_a_quantized_base(packtrain, tiny_recipe, base, adapter):
    assert "merge_and_unload" in packtrain("check", tiny_recipe, f"--set=judge.model={adapter}", status=2).stderr
    change(base / "config.json", quantization_config={"load_in_4bit": True})
    assert "quantized base" in packtrain("check", tiny_recipe, "--model", adapter, status=2).stderr
