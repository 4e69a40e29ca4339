"""A ready classifier's batches against plain transformers, on a CPU and on a real GPU if there is one."""

import random
from contextlib import contextmanager

import pytest
import torch
import transformers as hf
from packaging.version import Version
from tokenizers import processors

from packtrain.distributed import hardware
from packtrain.errors import Failure
from packtrain.models import classifier, classifier_batches
from packtrain.models.classifier import Classifier
from packtrain.types import ask
from tests import tiny
from tests.gpu import stand_ins

_WORDS = ["Thanks", "phone", "reset", "the", "slowly", "!", "</s>", "<s>", "<unk>", "é"]
_RANDOM = random.Random(0)
ANSWERS = [" ".join(_RANDOM.choices(_WORDS, k=_RANDOM.randint(1, 30))) for _ in range(14)]
ANSWERS += ["", "No.</s>", "No.</s></s>", "No.<s>", "phone " * 200]
PROMPTS = [ask("Why? " * (1 + at % 3)) for at in range(len(ANSWERS))]

_LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 6, "long_factor": [9.0] * 6, "rope_theta": 1e4}
_WITH_TYPES = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
# The family, its config and its tokenizer's options. Id 0 is the end token.
CASES = {
    "no pad": ("llama", {}, {}),
    "pad is the end token": ("llama", {"pad_token_id": 0}, {"pad_token": "</s>"}),
    "pad is no token": ("llama", {"pad_token_id": -1}, {}),
    "pads on the left": ("gpt2", {"pad_token_id": 2}, {"pad_token": "<unk>", "padding_side": "left"}),
    "only the tokenizer has a pad": ("gpt2", {}, {"pad_token": "</s>"}),
    "sliding window": ("gemma2", {"pad_token_id": 0}, {}),
    "longrope": ("phi3", {"rope_parameters": _LONGROPE, "original_max_position_embeddings": 100}, {}),
    "bert": ("bert", {"pad_token_id": 0}, _WITH_TYPES),
    "roberta": ("roberta", {"pad_token_id": 0, "max_position_embeddings": 130}, {"model_max_length": 128}),
    "deberta": ("deberta-v2", {"pad_token_id": 0, "relative_attention": True, "pooler_hidden_size": 48}, {}),
}


@pytest.fixture(
    autouse=True,
    params=["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA"))],
)
def device(request, monkeypatch):
    monkeypatch.setattr(hardware, "device", lambda: torch.device(request.param))
    monkeypatch.setattr(classifier_batches, "GPU_BATCH_TOKENS", classifier_batches.CPU_BATCH_TOKENS)
    return request.param


def save(folder, family, settings, options, dtype=torch.float32):
    torch.manual_seed(0)
    model = hf.AutoModelForSequenceClassification.from_config(tiny.config(family, num_labels=1, **settings))
    model.to(dtype).save_pretrained(folder)
    tiny.piece_tokenizer(**options).save_pretrained(folder)
    return folder


@torch.no_grad()
def plain_scores(folder):
    kind = hf.AutoModelForSequenceClassification
    model = kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")  # SDPA has no soft cap
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    options = {"truncation": True, "max_length": 128, "split_special_tokens": True, "return_tensors": "pt"}
    pairs = zip(PROMPTS, ANSWERS, strict=True)
    return [model(**tokenizer(prompt[0].content, answer, **options)).logits.item() for prompt, answer in pairs]


@contextmanager
def batch_shapes(fits=lambda _ids: True):
    shapes = []

    def note(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == tiny.VOCABULARY:
            if not fits(inputs[0]):
                raise torch.OutOfMemoryError
            shapes.append(inputs[0].shape)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield shapes


@pytest.mark.parametrize("case", CASES)
def test_batched_scores_equal_plain_ones(case, tmp_path):
    scorer = Classifier(save(tmp_path, *CASES[case]), None)
    with batch_shapes() as shapes:
        scores = scorer(PROMPTS, ANSWERS)
    assert scores == pytest.approx(plain_scores(tmp_path), abs=1e-4)
    assert len(shapes) < len(ANSWERS) / 2 and max(shape.numel() for shape in shapes) <= 512


@pytest.mark.parametrize("case", ["no pad", "pad is the end token", "only the tokenizer has a pad"])
@torch.no_grad()
def test_rows_may_hold_and_end_in_the_pad_or_end_token(case, tmp_path):
    """As a chat template's do."""
    rows = [[5, 0, 7, 0], [1], [9, 8, 7, 6, 5, 0, 0], [4, 2], [0, 3, 0, 1, 3]]
    model = hf.AutoModelForSequenceClassification.from_pretrained(save(tmp_path, *CASES[case]))
    expected = torch.cat([model(torch.tensor([ids])).logits for ids in rows])
    batches = Classifier(tmp_path, None).batches
    found = batches.logits([{"input_ids": ids, "attention_mask": [1] * len(ids)} for ids in rows])
    assert batches.pads and torch.allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.2)])
def test_a_model_that_padding_changes_reads_one_at_a_time(tmp_path, monkeypatch, precision, tolerance):
    """It averages over all positions."""
    settings, reported = {"summary_type": "mean", "pad_token_id": 0}, []
    monkeypatch.setattr(hardware, "on_cpu", lambda _tensor: False)
    monkeypatch.setattr(classifier_batches, "report_slowdowns", reported.extend)
    scorer = Classifier(save(tmp_path, "xlm", settings, {}), None, precision)
    assert not scorer.batches.pads and [each.path for each in reported] == ["classifier"]
    assert scorer(PROMPTS, ANSWERS) == pytest.approx(plain_scores(tmp_path), abs=tolerance)


def test_an_encoder_decoder_scores_rows_with_any_count_of_end_tokens(tmp_path):
    save(tmp_path, "t5", {"pad_token_id": 2}, {})
    tokenizer = tiny.piece_tokenizer()
    ending = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", special_tokens=[("</s>", 0)])
    tokenizer.backend_tokenizer.post_processor = ending  # the empty answer gets none
    tokenizer.save_pretrained(tmp_path)
    assert Classifier(tmp_path, None)(PROMPTS, ANSWERS) == pytest.approx(plain_scores(tmp_path), abs=1e-4)


@pytest.mark.parametrize("case", ["no pad", "bert"])
@pytest.mark.parametrize("stored", [torch.float32, torch.float16])
def test_bfloat16_is_close_and_makes_no_ties(case, stored, tmp_path):
    scorer = Classifier(save(tmp_path, *CASES[case], dtype=stored), None, "bfloat16")
    scores, expected = torch.tensor(scorer(PROMPTS, ANSWERS)), torch.tensor(plain_scores(tmp_path))
    assert scorer.batches.pads and 1e-4 < (scores - expected).norm() / expected.norm() < 0.06
    assert (scores != scores.bfloat16().float()).all()


def test_auto_is_bfloat16_only_for_a_large_model(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: True)
    folder = save(tmp_path, *CASES["no pad"], dtype=torch.float16)

    def scores(precision):
        return Classifier(folder, None, precision)(PROMPTS, ANSWERS)

    exact, rounded = scores("float32"), scores("bfloat16")
    assert scores("auto") == exact != rounded
    monkeypatch.setattr(classifier, "SMALL_PARAMETERS", 1000)
    assert (scores("auto"), scores("float32")) == (rounded, exact)


@pytest.mark.parametrize("case", ["no pad", "pads on the left", "sliding window", "bert", "deberta"])
def test_the_host_waits_only_for_the_scores(case, tmp_path, device, recwarn):
    scorer = Classifier(save(tmp_path, *CASES[case]), None, "bfloat16")
    if device == "cpu":
        with stand_ins.Recording():
            scorer(PROMPTS, ANSWERS)
        return
    if case == "sliding window" and Version(hf.__version__) < Version("5.27"):
        pytest.skip("an older transformers waits as it makes the mask of Gemma 2's eager attention")
    torch.cuda.set_sync_debug_mode("warn")
    recwarn.clear()
    try:
        scorer(PROMPTS, ANSWERS)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(each.message) for each in recwarn) == 1


def test_batches_shrink_until_they_fit(tmp_path):
    scorer = Classifier(save(tmp_path, *CASES["no pad"]), None)
    with batch_shapes(fits=lambda ids: ids.numel() <= 130):
        scores = scorer(PROMPTS, ANSWERS)
    assert scores == pytest.approx(plain_scores(tmp_path), abs=1e-4)
    with batch_shapes(fits=lambda _ids: False), pytest.raises(Failure, match="alone does not fit"):
        scorer(PROMPTS, ANSWERS)
