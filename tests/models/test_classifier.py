import pytest
import torch
import transformers as hf

from packtrain.models.classifier import Classifier
from packtrain.types import ask
from tests import tiny

ANSWERS = ["Thanks for asking! Reset the phone.", "Go away."]


@pytest.mark.parametrize("labels", [("bad", "good"), ("good", "dull", "bad")])
def test_a_classifier_gets_the_answers_text_in_its_own_tokens(tmp_path, labels):
    folder = tiny.save_classifier(tmp_path, labels)
    rated = hf.pipeline("text-classification", str(folder), top_k=None, device="cpu")(ANSWERS)
    expected = [next(item["score"] for item in scores if item["label"] == "good") for scores in rated]
    scores = Classifier(folder, "good")([ask("Why?")] * 2, ANSWERS)
    assert torch.tensor(scores).sigmoid().tolist() == pytest.approx(expected, abs=1e-5)


def test_a_model_with_one_output_reads_the_prompt_too(tmp_path):
    folder = tiny.save_classifier(tmp_path, ["reward"])
    model, tokenizer = hf.AutoModelForSequenceClassification.from_pretrained(folder), tiny.piece_tokenizer()
    expected = model(**tokenizer("Why?", ANSWERS[0], return_tensors="pt")).logits.item()
    assert Classifier(folder, None)([ask("Why?")], ANSWERS[:1]) == pytest.approx([expected], abs=1e-5)


def test_empty_and_overlong_answers_are_scored(tmp_path):
    scores = Classifier(tiny.save_classifier(tmp_path), "good")([ask("Why?")] * 2, ["", "phone " * 500])
    assert torch.isfinite(torch.tensor(scores)).tolist() == [True, True]
