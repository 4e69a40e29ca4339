"""What every source becomes: questions, each with its distinct answers and their pairs, and passages of documents."""

import hashlib
import unicodedata
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from packtrain.types import Prompt


class Rating(NamedTuple):
    """Higher is better. Only ratings of one kind are compared."""

    answer: str
    kind: Literal["label", "score", "rank"]
    value: float
    least: float = 0  # of a score: what an answer must reach to be imitated


@dataclass(slots=True)
class Question:
    """Its collections are dicts used as ordered sets, so that merging rows takes linear time."""

    prompt: Prompt
    key: bytes  # decides its split
    answers: dict[str, None] = field(default_factory=dict)
    pairs: dict[tuple[str, str], None] = field(default_factory=dict)  # (better, worse)
    approved: dict[str, None] = field(default_factory=dict)  # answers that a source gives as good ones
    ratings: dict[Rating, int] = field(default_factory=dict)  # and how often; they become pairs once all are in
    votes: dict[str, float] = field(default_factory=dict)  # from its ratings: above 0 is a thumb up, and below down
    rows: int = 1  # of the source, that it stands for

    @property
    def best(self) -> list[str]:
        """The answers to imitate: those approved, less any that loses a pair."""
        beaten = {worse for _, worse in self.pairs}
        return [answer for answer in self.approved if answer not in beaten]

    @property
    def thumbs(self) -> dict[str, bool]:
        """Whether each answer's thumb is up: by its rating, or else by whether it only wins pairs or only loses."""
        winners = {better for better, _ in self.pairs}
        losers = {worse for _, worse in self.pairs}
        votes = {answer: (answer in winners) - (answer in losers) for pair in self.pairs for answer in pair}
        return {answer: vote > 0 for answer, vote in (votes | self.votes).items() if vote}

    def absorb(self, other: "Question") -> None:
        self.key = min(self.key, other.key)
        self.answers |= other.answers
        self.pairs |= other.pairs
        self.approved |= other.approved
        self.votes |= other.votes
        for rating, times in other.ratings.items():
            self.ratings[rating] = self.ratings.get(rating, 0) + times


class Passage(NamedTuple):
    """A stretch of a document that lies on one side of the split."""

    key: bytes
    lead: str  # a little of what comes before it; nothing at the document's start
    text: str
    last: bool


Record = Question | Passage


def split_key(text: str) -> bytes:
    """Hash text however it is typed. It takes no seed, so that no later run trains on an earlier run's test set."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return hashlib.sha256(" ".join(words).encode()).digest()


def without_system(prompt: Prompt) -> Prompt:
    return prompt[1:] if prompt[0].role == "system" else prompt
