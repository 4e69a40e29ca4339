"""The shapes in which text and tokens pass between data, models and training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


Prompt = tuple[Turn, ...]
Feedback = Literal["pairs", "thumbs"]  # the form in which a method learns from people's preferences
Metrics = dict[str, Any]
Pair = tuple[int, int]  # indices of the (better, worse) answers


def ask(text: str) -> Prompt:
    return (Turn("user", text),)


def with_system_prompt(system: str | None, prompt: Prompt) -> Prompt:
    """Put a prompt under a system prompt, unless it has its own."""
    if system and system.strip() and prompt[0].role != "system":
        return (Turn("system", system.strip()), *prompt)
    return prompt


@dataclass(frozen=True)
class Example:
    """A prompt's token ids, held once for all its answers, and each answer once for all its pairs."""

    prompt: list[int]
    answers: Sequence[list[int]] = ()
    pairs: Sequence[Pair] = ()
    masked_spans: tuple[tuple[int, int], ...] = ()  # spans of its only answer that are the user's later turns
    labels: tuple[bool, ...] = ()  # in the place of pairs: for each answer, whether its thumb is up

    @property
    def tokens(self) -> int:
        return len(self.prompt) + sum(map(len, self.answers))

    @property
    def targets(self) -> int:
        """The answer tokens that are learnt."""
        return sum(map(len, self.answers)) - sum(stop - start for start, stop in self.masked_spans)

    @property
    def size(self) -> int:
        """What it counts for in a batch: its pairs if it has any, else its answers."""
        return len(self.pairs) or len(self.answers)

    def part(self, start: int, stop: int) -> "Example":
        """Take a range of what `size` counts, with the same prompt."""
        if self.pairs:
            return self.with_pairs(self.pairs[start:stop])
        return Example(self.prompt, self.answers[start:stop], (), self.masked_spans, self.labels[start:stop])

    def continued_by(self, later: "Example") -> "Example | None":
        """Join a later example whose prompt begins with all of this one, which is then computed only once."""
        if self.pairs or self.labels or later.pairs or len(self.answers) != 1 or len(later.answers) != 1:
            return None
        so_far = len(self.prompt) + len(self.answers[0])
        if len(later.prompt) < so_far or later.prompt[:so_far] != self.prompt + self.answers[0]:
            return None
        between = later.prompt[len(self.prompt) :]
        return Example(
            self.prompt, [between + later.answers[0]], (), (*self.masked_spans, (len(self.answers[0]), len(between)))
        )

    def with_pairs(self, pairs: Sequence[Pair]) -> "Example":
        """Keep these pairs, and only the answers that they need."""
        needed = sorted({index for pair in pairs for index in pair})
        moved = {old: new for new, old in enumerate(needed)}
        return Example(
            self.prompt,
            [self.answers[index] for index in needed],
            [(moved[better], moved[worse]) for better, worse in pairs],
        )
