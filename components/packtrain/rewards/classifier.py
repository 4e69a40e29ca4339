"""Ready classifiers, and asking any judge. All take text, so their tokenizer need not be the policy's."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from packtrain.data.dataset import TextPair
from packtrain.data.tokenize.chat_template import load_tokenizer
from packtrain.distributed import collectives, hardware
from packtrain.models.hf.loading import load_pretrained
from packtrain.progress import progress
from packtrain.training.reward_model import Reward, ranking_metrics
from packtrain.training.state import require_finite
from packtrain.types import Metrics, Prompt

BATCH_SIZE = 16  # for each rank


class Classifier:
    """With several labels it reads the answer alone, and gives the log-odds of one label.

    With a single output it is a ready reward model, and reads the prompt too.
    """

    def __init__(self, folder: Path, label: str | None) -> None:
        self._tokenizer = load_tokenizer(folder)
        self._model = load_pretrained(
            AutoModelForSequenceClassification, folder, dtype=torch.float32, device_map=hardware.device()
        ).eval()
        config = self._model.config
        self._label = list(config.id2label.values()).index(label) if config.num_labels > 1 else None
        self._window = min(self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))

    @torch.no_grad()
    def __call__(self, prompts: Sequence[Prompt], answers: Sequence[str]) -> Tensor:
        # One at a time: a classifier may have no padding token, and a score must not depend on its batch.
        def own_logits(indices: list[int]) -> list[Tensor]:
            return [self._logits(prompts[index], answers[index]).cpu() for index in indices]

        logits = torch.cat(collectives.map_over_ranks(own_logits, [1] * len(answers)))
        if self._label is None:
            return logits[:, 0]
        others = [index for index in range(logits.shape[1]) if index != self._label]
        return logits[:, self._label] - logits[:, others].logsumexp(dim=1)  # a probability would saturate

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)

    def _logits(self, prompt: Prompt, answer: str) -> Tensor:
        options = {"truncation": True, "max_length": self._window, "return_tensors": "pt"}
        if self._label is not None:
            inputs = self._tokenizer(answer or " ", **options)  # some tokenizers give no token for no text
        elif self._tokenizer.chat_template:
            messages = [*(turn._asdict() for turn in prompt), {"role": "assistant", "content": answer}]
            inputs = self._tokenizer.apply_chat_template(messages, return_dict=True, **options)
        else:
            inputs = self._tokenizer("\n\n".join(turn.content for turn in prompt), answer, **options)
        logits: Tensor = self._model(**inputs.to(self._model.device)).logits
        return logits


def judge_all(judge: Reward, prompts: Sequence[Prompt], answers: Sequence[str]) -> list[float]:
    scores, size = list[float](), BATCH_SIZE * collectives.world_size()
    with progress("judging", len(answers)) as advance:
        for start in range(0, len(answers), size):
            batch = slice(start, start + size)
            scores += map(require_finite, judge(prompts[batch], answers[batch]).tolist())
            advance(len(answers[batch]), "")
    return scores


def agreement(judge: Reward, pairs: Sequence[TextPair]) -> Metrics:
    """How often a judge ranks pairs as people did."""
    prompts = [prompt for prompt, _, _ in pairs for _ in range(2)]
    answers = [answer for _, better, worse in pairs for answer in (better, worse)]
    return ranking_metrics(torch.tensor(judge_all(judge, prompts, answers)).view(-1, 2))
