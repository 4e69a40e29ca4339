"""A pretrained text classifier or reward model, as transformers loads it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification

from packtrain.config.sections import TEMPLATE_DATE, Precision, TemplateVariables
from packtrain.data.tokenize.control_tokens import TextEncoder
from packtrain.data.tokenize.loading import load_tokenizer
from packtrain.data.tokenize.rendering import Renderer
from packtrain.distributed import hardware
from packtrain.errors import loading
from packtrain.models.classifier_batches import ClassifierBatches, Row
from packtrain.models.hf.families import tolerates_bfloat16
from packtrain.models.hf.loading import explain_oom, load_pretrained
from packtrain.types import Prompt, Turn, ask, prompt_text

SMALL_PARAMETERS = 500_000_000  # the large BERTs and DeBERTas have fewer, and take under 2 GB in float32

_ONLY_FLOAT32 = ("fnet", "mra")  # transformers cannot run them in bfloat16
_PROBES = ("No.", "Thank you, that was a great help!", "It is dull, slow and far too long. " * 4, "Try again. " * 40)


class Classifier:
    """With several labels it reads the answer alone, and gives the log-odds of one label.

    With a single output it is a reward model, and reads the prompt too.
    """

    def __init__(self, folder: Path, label: str | None, precision: Precision = "auto") -> None:
        self._tokenizer = load_tokenizer(folder)
        self._renderer = Renderer(self._tokenizer, TemplateVariables(date=TEMPLATE_DATE))
        self._encoder = TextEncoder(self._tokenizer)
        with explain_oom(folder, "a classifier must fit on each GPU, so use larger ones, or a smaller classifier"):
            model = _load(folder, precision)
            config = model.config
            self._label = list(config.id2label.values()).index(label) if config.num_labels > 1 else None
            self._window = min(self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))
            self.batches = ClassifierBatches(model, [self._row(ask("Why?"), answer) for answer in _PROBES])

    def __call__(self, prompts: Sequence[Prompt], answers: Sequence[str]) -> list[float]:
        logits = self.batches.logits([self._row(*pair) for pair in zip(prompts, answers, strict=True)])
        if self._label is None:
            return logits[:, 0].tolist()
        others = [index for index in range(logits.shape[1]) if index != self._label]
        return (logits[:, self._label] - logits[:, others].logsumexp(dim=1)).tolist()  # a probability would saturate

    def _row(self, prompt: Prompt, answer: str) -> Row:
        if self._label is None and self._tokenizer.chat_template:
            ids = self._chat_ids(prompt, answer)
            return {"input_ids": ids, "attention_mask": [1] * len(ids)}
        # Some tokenizers give no token for no text.
        texts = (prompt_text(prompt), answer) if self._label is None else (answer or " ",)
        return dict(self._tokenizer(*texts, truncation=True, max_length=self._window, split_special_tokens=True))

    def _chat_ids(self, prompt: Prompt, answer: str) -> list[int]:
        *turns, last = map(self._encoder.escape_turn, (*prompt, Turn("assistant", answer)))
        ids = self._encoder.ids(self._renderer.render(tuple(turns), last))
        return ids[-self._window :] if self._tokenizer.truncation_side == "left" else ids[: self._window]


def load_meta_classifier(folder: Path) -> Any:
    """Build the model on the meta device, with no weights."""
    with loading(f"The model in {folder}"), torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return AutoModelForSequenceClassification.from_config(config, trust_remote_code=False)


def classifier_precision(model: Any, asked: Precision) -> Precision:
    """Under `auto` a small one keeps float32, which costs it little. None runs in float16, which can overflow."""
    if model.config.model_type in _ONLY_FLOAT32:
        return "float32"
    is_worth_rounding = model.num_parameters() > SMALL_PARAMETERS and tolerates_bfloat16(model.config.to_dict())
    return "float32" if asked == "auto" and not is_worth_rounding else asked


def _load(folder: Path, precision: Precision) -> Any:
    dtype = hardware.resolve_dtype(classifier_precision(load_meta_classifier(folder), precision))
    model = load_pretrained(AutoModelForSequenceClassification, folder, dtype=dtype, device_map=hardware.device())
    model.config.use_cache = model.config.get_text_config().use_cache = False  # or it keeps every layer's keys
    _score_in_float32(model)
    return model.eval()


def _score_in_float32(model: Any) -> None:
    """Between 4 and 8, bfloat16 has only 128 values, so different answers would often tie."""
    body = set(model.base_model.modules())
    for layer in model.modules():
        if layer not in body and isinstance(layer, nn.Linear) and layer.out_features == model.config.num_labels:
            layer.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
