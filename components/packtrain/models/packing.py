"""Examples laid end to end in rows, with no padding."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from packtrain.examples import Example
from packtrain.models.attention import PackedAttention


class Row:
    """One micro-batch. Each example is its prompt and then its answers, which all continue the prompt."""

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        ids: list[int] = []
        positions: list[int] = []
        before_targets: list[int] = []
        answer_ends: list[int] = []
        pairs: list[tuple[int, int]] = []
        for example in examples:
            first_answer, prefix = len(answer_ends), len(example.prompt)
            pairs += [(first_answer + better, first_answer + worse) for better, worse in example.pairs]
            ids += example.prompt
            positions += range(prefix)
            prompt_end = len(ids) - 1
            for answer in example.answers:
                before_targets += [prompt_end, *range(len(ids), len(ids) + len(answer) - 1)]
                ids += answer
                positions += range(prefix, prefix + len(answer))
                answer_ends.append(len(ids) - 1)

        def tensor(values: Sequence[object]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.long, device=device)

        self.examples = examples
        self.attention = PackedAttention(examples, device)
        self.ids, self.positions = tensor(ids), tensor(positions)  # [tokens]
        self.targets = tensor([token for item in examples for answer in item.answers for token in answer])
        self.before_targets = tensor(before_targets)  # where each answer token is predicted
        self.answer_ends = tensor(answer_ends)  # [answers]
        self.pairs = tensor(pairs).reshape(-1, 2)  # indices into `answer_ends`


def pack(examples: Iterable[Example], budget: int, device: torch.device) -> Iterator[Row]:
    """Rows of up to `budget` tokens, in order. An example over the budget has a row to itself."""
    waiting: list[Example] = []
    tokens = 0
    for example in examples:
        if waiting and tokens + example.tokens > budget:
            yield Row(waiting, device)
            waiting, tokens = [], 0
        waiting.append(example)
        tokens += example.tokens
    if waiting:
        yield Row(waiting, device)


def divide(examples: Iterable[Example], budget: int) -> Iterator[Example]:
    """Halve any question with so many answers that it might not fit in memory.

    Twice the budget is allowed, since halving computes the prompt, and perhaps some answers, again.
    """
    for example in examples:
        longest = len(example.prompt) + max(map(len, example.answers))
        if example.size == 1 or example.tokens <= 2 * max(budget, longest):
            yield example
        else:
            middle = example.size // 2
            yield from divide([example.part(0, middle), example.part(middle, example.size)], budget)
