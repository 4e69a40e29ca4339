import re
import weakref
from functools import partial
from unittest.mock import Mock

import pytest
import torch
import transformers

from packtrain.config.sections import LoraConfig, SamplingConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.data.tokenize.chat_template import Template
from packtrain.distributed import hardware
from packtrain.errors import Failure
from packtrain.models.backbone import Backbone
from packtrain.models.engine.cpu_threads import THREADS
from packtrain.models.engine.engine import FastPath
from packtrain.models.engine.packing import PackedBatch, pack
from packtrain.models.engine.token_budget import TokenBudget, gpu_overhead
from packtrain.models.generation.generate import generate
from packtrain.models.heads import Policy, Scorer
from packtrain.models.hf.dims import ModelDims
from packtrain.training.methods import sft
from packtrain.training.methods.ppo import train_ppo
from packtrain.training.methods.rollouts import PpoModels
from packtrain.types import ask
from tests import plain, tiny

GIB = 2**30
LLAMA_7B = ModelDims(32, 4096, 32, 32, 128, 32000, 4 * 4096**2 + 3 * 4096 * 11008, 5 * 4096 + 2 * 11008, 11008)


def run_short(backbone, when):
    """`when` is given the number of each pass through the model, and its tokens."""
    passes = []

    def check(_module, inputs):
        passes.append(inputs[0].numel())
        if when(len(passes), passes[-1]):
            raise torch.OutOfMemoryError

    backbone.model.get_input_embeddings().register_forward_pre_hook(check)
    return passes


def test_the_budget_follows_the_gpus_memory():
    large, small, full, huge = (TokenBudget.of(LLAMA_7B, 2, spare * GIB, on_cpu=False) for spare in (66, 9, 3, 500))
    # 4.016 and 0.5 MiB a token, in 70%; training first sets 1.36 GiB aside
    assert (large.micro_batch, large.activations, large.kv_cache) == (5769, 11538, 94617)
    assert small.activations == small.micro_batch == 1363  # so that none is recomputed
    assert (full.activations, full.micro_batch) == (292, 2048)  # where recomputing is the faster
    assert huge.micro_batch == 16384


@pytest.mark.parametrize(("file", "no_limit"), [("memory.max", "max"), ("memory/memory.limit_in_bytes", 2**63 - 4096)])
def test_a_pods_limit_counts_as_the_memory_under_either_cgroup(tmp_path, file, no_limit):
    (tmp_path / "memory").mkdir()
    (tmp_path / file).write_text(f"{GIB}\n")
    assert hardware.memory(tmp_path) == GIB
    (tmp_path / file).write_text(f"{no_limit}\n")
    assert hardware.memory(tmp_path) == hardware.memory(tmp_path / "absent") > GIB


def test_recomputing_keeps_far_less_and_the_estimate_covers_what_is_kept(tmp_path):
    backbone = Backbone(tiny.save_model("llama", tmp_path, num_hidden_layers=8), "float32")
    policy, row = (
        Policy.new(backbone, LoraConfig(rank=1), 0),
        PackedBatch(tiny.random_examples(20, 0, (1, 1)), backbone.device),
    )
    weights = {weight.untyped_storage().data_ptr() for weight in backbone.model.parameters()}

    def kept_bytes(kept):
        backbone.token_budget.activations, saved = kept, []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor), lambda _: None):
            policy.logprobs(row)
        storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in saved}
        return sum(size for address, size in storages.items() if address not in weights)

    whole = kept_bytes(len(row.input_ids))
    assert kept_bytes(len(row.input_ids) - 1) < whole / 5
    assert 0.35 < TokenBudget.of(backbone.dims, 4, THREADS * whole, on_cpu=True).activations / len(row.input_ids) < 1
    backbone.engine.paths.remove(FastPath.BLOCKS)  # a GPU keeps no attention weights
    free = kept_bytes(len(row.input_ids)) + gpu_overhead(backbone.dims)
    assert 0.35 < TokenBudget.of(backbone.dims, 4, free, on_cpu=False).activations / len(row.input_ids) < 1


def test_sft_halves_its_budget_until_it_fits_and_gives_the_same_gradient(llama, capsys):
    policy, batch = tiny.disturb(Policy.new(Backbone(llama, "float32"), LoraConfig(), 0)), tiny.random_examples(40)
    loss, gradients = sft.backward(policy, batch).metrics["loss"], [weight.grad for weight in policy.parameters()]
    policy.backbone.token_budget.micro_batch = 384
    run_short(policy.backbone, lambda _, tokens: tokens > 100)
    plain.assert_close(sft.backward(policy, batch).metrics["loss"], loss)
    plain.assert_close([weight.grad for weight in policy.parameters()], gradients)
    assert policy.backbone.token_budget.micro_batch == 96
    assert "ran out of memory. Retrying with micro-batches of 96 tokens" in capsys.readouterr().err


def test_ppo_ends_the_same_whichever_pass_runs_out_of_memory(llama, tmp_path):
    tiny.disturb(Scorer.new(Backbone(llama, "float32"), LoraConfig(), 0)).save(tmp_path)

    def train(failing):
        backbone, template = Backbone(llama, "float32"), Template.load(llama)
        backbone.token_budget.micro_batch, template.end_ids = 80, list(range(0, tiny.VOCABULARY, 3))
        models = PpoModels.on(backbone, template, tmp_path, LoraConfig(), 0)
        passes = run_short(backbone, lambda number, _: number == failing)
        settings = PpoConfig(max_steps=1, batch_size=10, max_new_tokens=4, learning_rate=1e-3)
        train_ppo(models, [ask(f"Why {n}?") for n in range(10)], settings, 0)
        assert (backbone.token_budget.micro_batch == 40) + (backbone.token_budget.kv_cache < 200) == bool(failing)
        return models.policy.parameters() + models.value.parameters(), len(passes)

    expected, passes = train(None)
    for failing in range(1, passes + 1):
        plain.assert_close(train(failing)[0], expected)


def test_decoding_halves_its_own_batch_and_leaves_trainings_budget(llama, capsys):
    policy, prompts = Policy(Backbone(llama, "float32")), [[token] for token in range(12)]
    expected, budget = generate(policy, prompts, SamplingConfig(3), [], [0]), policy.backbone.token_budget.micro_batch
    run_short(policy.backbone, lambda _, tokens: tokens > 4)
    assert [item.ids for item in generate(policy, prompts, SamplingConfig(3), [], [0])] == [e.ids for e in expected]
    assert re.findall(r"cache of (\d+) tokens", capsys.readouterr().err) == ["24", "12"]  # 6 answers of 4, and then 3
    assert policy.backbone.token_budget.micro_batch == budget


def test_a_shared_prompts_repeated_keys_count_towards_recomputing():
    budget = TokenBudget.of(LLAMA_7B, 2, 11 * GIB, on_cpu=False)
    assert budget.fits_activations(1400, 1400) and not budget.fits_activations(1400, 1400 + 10 * 900)


@pytest.mark.parametrize("packs", [True, False])
def test_no_micro_batch_of_several_examples_is_filled_into_recomputing(packs):
    examples = tiny.random_examples(200, answers=(1, 8))
    for activations in range(120, 400, 40):
        budget = TokenBudget(120, activations, 0, kv_share=0.14)
        batches = pack(examples, 120, torch.device("cpu"), room_for=partial(budget.room_for, packs=packs))
        for batch in (each for each in batches if len(each.examples) > 1):
            keys = sum(batch.segments.key_lens)
            assert budget.fits_activations(len(batch.input_ids) if packs else keys, keys)
    assert len(batches) == len(pack(examples, 120, torch.device("cpu")))  # with room to spare, they are as full


def test_only_a_shortage_of_memory_is_tried_again():
    attempt = Mock(side_effect=[RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), RuntimeError("another")])
    with pytest.raises(RuntimeError, match="another"):
        TokenBudget(100, 100, 100).retry_on_oom(attempt)


def test_an_example_that_never_fits_is_an_error_with_the_cure(llama):
    policy = Policy.new(Backbone(llama, "float32"), LoraConfig(), 0)
    run_short(policy.backbone, lambda *_: True)
    with pytest.raises(Failure, match="lower `max_length`"):
        sft.backward(policy, tiny.random_examples(2))
    assert policy.backbone.token_budget.activations == 0  # recomputing was tried first


def test_a_failed_attempts_tensors_are_freed_before_the_next():
    held = []

    def attempt():
        if held:
            return held[0]()
        tensor = torch.ones(1)
        held.append(weakref.ref(tensor))
        raise torch.OutOfMemoryError

    assert TokenBudget(100, 100, 100).retry_on_oom(attempt) is None


def test_a_model_that_is_done_with_is_freed_before_the_next_loads(llama, monkeypatch):
    monkeypatch.setattr("packtrain.models.hf.loading.LARGE_MODEL_BYTES", 0)
    first = weakref.ref(Backbone(llama, "float32").model.base_model.layers[0])
    Backbone(llama, "float32")
    assert first() is None


def test_a_model_that_does_not_fit_is_an_error_with_the_cure(llama, monkeypatch):
    full = Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory."))
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", full)
    with pytest.raises(Failure, match="use more GPUs or larger ones"):
        Backbone(llama, "float32")
