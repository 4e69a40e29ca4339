"""Which stage each question goes to, and on which side of the held-out split."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from packtrain.data.records import Dropped, Question
from packtrain.examples import Prompt
from packtrain.settings.recipe import Stage

HELD_OUT_SHARE = 0.1
SFT_SHARE = 0.5  # of questions that could feed both `sft` and `reward`
JUDGE_SHARE = 0.25  # of what `reward` would get

Uses = frozenset[Stage]


class Split(NamedTuple):
    stage: Stage
    held_out: bool = False

    def __str__(self) -> str:
        return f"{self.stage}-held-out" if self.held_out else self.stage


def default_uses(has_pairs: bool) -> Uses:
    return frozenset(("sft", "reward", "ppo") if has_pairs else ("sft", "ppo"))


def split_questions(
    sources: Mapping[Uses, Sequence[Question]], stages: Collection[Stage], dropped: Dropped
) -> defaultdict[Split, list[Question]]:
    """`stages` are those that the pipeline has. `judge` is among them only if it is trained."""
    tested, judged = _prompts_for(sources, "evaluate"), _prompts_for(sources, "judge")
    if "judge" not in stages:
        judged = set()
    splits: defaultdict[Split, list[Question]] = defaultdict(list)
    for uses, questions in sources.items():
        uses = _implied_uses(uses, own_test_set=bool(tested), own_judge_set=bool(judged))
        for question in questions:
            if question.prompt in tested and "evaluate" not in uses:
                dropped["question that is also in the test set"] += 1
                continue
            allowed = {stage for stage in uses if stage in stages}
            if question.prompt in judged and "judge" not in uses:
                allowed.discard("reward")
            places = list(_places(question, allowed))
            dropped["question that no stage can use"] += not places
            for place in places:
                splits[place].append(question)
    return splits


def _prompts_for(sources: Mapping[Uses, Sequence[Question]], stage: Stage) -> set[Prompt]:
    return {question.prompt for uses, questions in sources.items() if stage in uses for question in questions}


def _implied_uses(uses: Uses, own_test_set: bool, own_judge_set: bool) -> Uses:
    """Without sources of their own, the judge shares `reward`'s data and evaluation holds out `ppo`'s."""
    if "reward" in uses and not own_judge_set:
        uses |= {"judge"}
    if "ppo" in uses and not own_test_set:
        uses |= {"evaluate"}
    return uses


def _places(question: Question, uses: set[Stage]) -> Iterator[Split]:
    if uses == {"evaluate"}:
        yield Split("evaluate", held_out=True)
        return
    can_feed: dict[Stage, bool] = {
        "sft": bool(question.best),
        "reward": bool(question.pairs),
        "judge": bool(question.pairs),
        "ppo": True,
        "evaluate": True,
    }
    usable = [stage for stage, possible in can_feed.items() if possible and stage in uses]
    if _draw(question, 0) < HELD_OUT_SHARE:
        yield from (Split(stage, held_out=True) for stage in usable if stage != "ppo")
        return
    if "ppo" in usable:
        yield Split("ppo")
    if learner := _learner(question, usable):
        yield Split(learner)


def _learner(question: Question, usable: list[Stage]) -> Stage | None:
    """The one stage that learns from this question's answers."""
    ranked = "reward" in usable or "judge" in usable
    if "sft" in usable and (not ranked or _draw(question, 1) < SFT_SHARE):
        return "sft"
    if "judge" in usable and ("reward" not in usable or _draw(question, 2) < JUDGE_SHARE):
        return "judge"
    return "reward" if ranked else None


def _draw(question: Question, which: int) -> float:
    """Independent numbers in [0, 1), from different bytes of the question's key."""
    return int.from_bytes(question.key[6 * which : 6 * which + 6]) / 2**48
