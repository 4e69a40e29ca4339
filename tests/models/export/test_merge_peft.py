"""Adapters from elsewhere, merged into their base, against plain peft and transformers."""

import shutil

import pytest
import torch
from peft import IA3Config, LoHaConfig, LoKrConfig, LoraConfig
from safetensors.torch import load_file

from packtrain.data.tokenize.chat_template import Template
from packtrain.errors import BadInput
from packtrain.models.hf.converters.convert import native_folder
from packtrain.store.hf.pinned_model import PinnedModel
from tests import tiny
from tests.peft_adapters import change, load, logits, save_adapter

EMBEDDINGS = ["embed_tokens", "lm_head"]


def lora(*targets, **options):
    return LoraConfig(r=2, target_modules=list(targets or ["q_proj"]), **options)


def merged(adapter, scratch, weights=True):
    return native_folder(PinnedModel.pin(str(adapter)).fetch(scratch, weights), scratch, weights)


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    return tiny.save_model("llama", tmp_path_factory.mktemp("tied"), tie_word_embeddings=True)


CASES = {
    "bin": ("llama", lora(task_type="CAUSAL_LM"), {"safe_serialization": False}),
    "dora": ("llama", lora("q_proj", "up_proj", use_dora=True, use_rslora=True, rank_pattern={"up_proj": 4}), {}),
    "saved modules": ("llama", lora(modules_to_save=["lm_head", "norm", "layers.1.mlp"]), {}),
    "new tokens": ("llama", lora(modules_to_save=EMBEDDINGS), {"vocabulary": 648}),
    "trained tokens": ("llama", lora(trainable_token_indices=[5, 17]), {}),
    "tied": ("tied", lora(), {}),
    "tied, head saved": ("tied", lora(modules_to_save=["lm_head"]), {}),
    "tied, embeddings adapted, new tokens": ("tied", lora("embed_tokens"), {"vocabulary": 648}),
    "biases": ("gpt2", lora("c_attn", bias="all", fan_in_fan_out=True), {}),
    "experts": ("mixtral", lora(target_parameters=["experts.gate_up_proj", "experts.down_proj"]), {}),
    "t5": ("t5", lora("q", "v", task_type="SEQ_2_SEQ_LM"), {}),
    "ia3": ("llama", IA3Config(), {}),
    "loha": ("llama", LoHaConfig(r=2, target_modules=["q_proj"]), {}),
    "lokr": ("llama", LoKrConfig(r=2, target_modules=["q_proj"]), {}),
}


@pytest.mark.parametrize(("family", "config", "options"), CASES.values(), ids=CASES)
def test_plain_transformers_gives_pefts_logits(random_models, tied, tmp_path, family, config, options):
    base = tied if family == "tied" else random_models[family]
    expected = save_adapter(base, tmp_path / "adapter", config, **options)
    model = load(merged(tmp_path / "adapter", tmp_path))
    torch.testing.assert_close(logits(model), expected, atol=1e-4, rtol=1e-4)
    assert model.config.tie_word_embeddings or config is not CASES["tied"][1]
    small = merged(tmp_path / "adapter", tmp_path, weights=False)
    assert (
        not any(small.glob("*.safetensors"))
        and f'"vocab_size": {expected.shape[-1]}' in (small / "config.json").read_text()
    )


def test_a_16_bit_base_stays_so(tmp_path):
    expected = save_adapter(tiny.save_model("llama", tmp_path / "base", torch.bfloat16), tmp_path / "adapter")
    folder = merged(tmp_path / "adapter", tmp_path)
    assert {weight.dtype for weight in load_file(folder / "model.safetensors").values()} == {torch.bfloat16}
    torch.testing.assert_close(logits(load(folder)), expected, atol=0.1, rtol=0)


def test_an_adapter_may_name_another_as_its_base(llama, tmp_path):
    save_adapter(llama, tmp_path / "first")
    expected = save_adapter(merged(tmp_path / "first", tmp_path), tmp_path / "second", lora("o_proj"))
    change(tmp_path / "second/adapter_config.json", base_model_name_or_path=str(tmp_path / "first"))
    torch.testing.assert_close(logits(load(merged(tmp_path / "second", tmp_path))), expected, atol=1e-4, rtol=1e-4)


def test_the_adapters_own_tokenizer_replaces_all_of_the_bases(llama, tmp_path):
    base = shutil.copytree(llama, tmp_path / "base")
    (base / "chat_template.jinja").write_text(tiny.CHAT_TEMPLATE)
    save_adapter(base, adapter := tmp_path / "adapter")
    assert "<|turn|>" in Template.load(merged(adapter, tmp_path, weights=False)).tokenizer.chat_template
    tiny.piece_tokenizer().save_pretrained(adapter)
    tokenizer = Template.load(merged(adapter, tmp_path, weights=False)).tokenizer
    assert tokenizer.eos_token == "</s>" and "<|turn|>" not in tokenizer.chat_template


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"hidden_size": 24}, "size mismatch"),
        ({"num_hidden_layers": 1}, "no place for"),
        ({"num_hidden_layers": 3}, "has no"),
    ],
)
@pytest.mark.parametrize("weights", [False, True])
def test_an_adapter_of_another_model_is_refused_even_without_the_bases_weights(
    llama, tmp_path, other, message, weights
):
    save_adapter(llama, adapter := tmp_path / "adapter")
    base = tiny.save_model("llama", tmp_path / "base", **other)
    change(adapter / "adapter_config.json", base_model_name_or_path=str(base))
    with pytest.raises(BadInput, match=f"cannot be merged into its base model .*{message}.*trained on"):
        merged(adapter, tmp_path, weights)
