"""The shapes in which text and tokens pass between data, models and training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Prompt = tuple[Turn, ...]
Pair = tuple[int, int]  # indices of the (better, worse) answers


def ask(text: str) -> Prompt:
    return (Turn("user", text),)


@dataclass(frozen=True)
class Example:
    """A prompt's token ids, held once for all its answers, and each answer once for all its pairs."""

    prompt: list[int]
    answers: Sequence[list[int]] = ()
    pairs: Sequence[Pair] = ()

    @property
    def tokens(self) -> int:
        return len(self.prompt) + sum(map(len, self.answers))

    @property
    def size(self) -> int:
        """What it counts for in a batch: its pairs if it has any, else its answers."""
        return len(self.pairs) or len(self.answers)

    def part(self, start: int, stop: int) -> "Example":
        """The same prompt with a range of what `size` counts."""
        if self.pairs:
            return self.with_pairs(self.pairs[start:stop])
        return Example(self.prompt, self.answers[start:stop])

    def with_pairs(self, pairs: Sequence[Pair]) -> "Example":
        """The same prompt with these pairs, and only the answers that they need."""
        needed = sorted({index for pair in pairs for index in pair})
        moved = {old: new for new, old in enumerate(needed)}
        return Example(
            self.prompt,
            [self.answers[index] for index in needed],
            [(moved[better], moved[worse]) for better, worse in pairs],
        )
