"""A pretrained reward model that shortens a long prompt, which would push the answer out of its window."""

from collections.abc import Sequence

from packtrain.models.classifier import Classifier
from packtrain.rewards.shortening import halved
from packtrain.types import Prompt, prompt_text


class FittedClassifier(Classifier):
    def __call__(self, prompts: Sequence[Prompt], answers: Sequence[str]) -> list[float]:
        if self._label is None:  # or it reads the answer alone
            prompts = [self._fitted(*pair) for pair in zip(prompts, answers, strict=True)]
        return super().__call__(prompts, answers)

    def _fitted(self, prompt: Prompt, answer: str) -> Prompt:
        """A prompt may keep half the window, however long the answer is."""
        while self._length(prompt, answer) >= self._window and self._length(prompt, "") > self._window // 2:
            if not (shorter := halved(prompt)):
                break
            prompt = shorter
        return prompt

    def _length(self, prompt: Prompt, answer: str) -> int:
        """Count its tokens, up to the window."""
        if self._tokenizer.chat_template:
            return len(self._chat_ids(prompt, answer))
        return len(self._tokenizer(prompt_text(prompt), answer, truncation=True, max_length=self._window)["input_ids"])
