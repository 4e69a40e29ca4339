"""From scores and ranks to pairs, and to the answers that are imitated."""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from packtrain.data.records import Question, Rating

MAX_PAIRS = 10
PAIR_BEYOND = "pair beyond the ten kept for its question"


def add_pairs(question: Question, scores: Mapping[str, float]) -> int:
    """Pair answers of different score, and return how many pairs were left out.

    The pairs are numbered and not listed, since a thousand answers make half a million.
    """
    answers = sorted(scores, key=lambda answer: -scores[answer])
    order = [-scores[answer] for answer in answers]
    first_worse = [bisect_right(order, score) for score in order]
    starts = [0, *accumulate(len(answers) - first for first in first_worse)]
    total = starts[-1]
    kept = range(total) if total <= MAX_PAIRS else random.Random(question.key).sample(range(total), MAX_PAIRS)
    for number in kept:
        better = bisect_right(starts, number) - 1
        question.pairs[answers[better], answers[first_worse[better] + number - starts[better]]] = None
    return total - len(kept)


def settle(versions: Sequence[Question], feeds_sft: Sequence[bool]) -> int:
    """Turn the ratings of one prompt, as sources of different `use` give it, into pairs. Return how many are left out.

    What one of SFT's sources rejects is imitated from none. The others have no say, or they would change the SFT model.
    """
    settled = [_settle_ratings(version) if version.ratings else (set(), 0) for version in versions]
    rejected: set[str] = set()
    for version, (poor, _), has_a_say in zip(versions, settled, feeds_sft, strict=True):
        if has_a_say and len(versions) > 1:
            rejected.update(poor, (worse for _, worse in version.pairs))
    for version, (poor, _) in zip(versions, settled, strict=True):
        for answer in poor | rejected:
            version.approved.pop(answer, None)
    return max(left_out for _, left_out in settled)


def _settle_ratings(question: Question) -> tuple[set[str], int]:
    """Return the answers that are rated too low to imitate, and the number of pairs left out."""
    poor = set[str]()
    left_out = 0
    margins = _means(question, lambda rating: rating.value - rating.least)
    for kind, scores in _means(question, lambda rating: rating.value).items():
        left_out += add_pairs(question, scores)
        top = max(scores.values())
        for answer, score in scores.items():
            if score <= 0 if kind == "label" else score < top or (kind == "score" and margins[kind][answer] < 0):
                poor.add(answer)
            else:
                question.approved[answer] = None
    question.votes = {answer: 1 if margin >= 0 else -1 for answer, margin in margins.get("score", {}).items()}
    question.votes |= margins.get("label", {})
    question.ratings = {}
    return poor, left_out


def _means(question: Question, of: Callable[[Rating], float]) -> dict[str, dict[str, float]]:
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    counts = Counter[tuple[str, str]]()
    for rating, times in question.ratings.items():
        totals[rating.kind][rating.answer] += of(rating) * times
        counts[rating.kind, rating.answer] += times
    # Rounded, or a score that is given three times might come out a hair above its equal.
    return {
        kind: {answer: round(total / counts[kind, answer], 9) for answer, total in each.items()}
        for kind, each in totals.items()
    }
