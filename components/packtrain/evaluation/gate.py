"""Whether a candidate may replace its baseline. A judge can be fooled, so the win rate is one check of several."""

from dataclasses import dataclass
from typing import NamedTuple

from packtrain.evaluation.metrics import Comparison, Interval, required_sample_size

MAX_ADDED_REPETITION = 0.07  # on film reviews, sound models added up to 0.03, and collapsed ones 0.12 or more
MIN_VARIETY_RATIO = 0.4
MIN_FINISHED_RATIO = 0.8
FINISHED_NOISE = 0.05  # a smaller fall is let pass, however few of the baseline's answers end
SAME_LENGTH_RATIO = 1.1
LEAST_LEAD = 0.01  # a closer match would ask for any number of prompts


class Check(NamedTuple):
    name: str
    passed: bool
    finding: str  # a sentence that is true either way
    prompts_needed: int = 0  # if it failed for want of them


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]  # the most fundamental first, and the win rate last

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def prompts_needed(self) -> int | None:
        """If too few prompts are all that stands against the model."""
        needed = [check.prompts_needed for check in self.checks if not check.passed]
        return max(needed) if needed and all(needed) else None

    @property
    def reason(self) -> str:
        failed = [check.finding for check in self.checks if not check.passed]
        return " ".join(failed) or self.checks[-1].finding


def decide(comparison: Comparison, judge_accuracy: Interval | None, earlier: Comparison | None = None) -> Verdict:
    """Run the gate's checks. `judge_accuracy` is that of a trained judge: a pretrained one is taken on trust.

    `earlier` has the same answers under the judge that passed the baseline, which this run's data cannot have misled.
    """
    checks = [_judge_beats_chance(judge_accuracy)] if judge_accuracy else []
    checks += [_avoids_repetition(comparison), _stays_varied(comparison), _ends_answers(comparison)]
    wins = _wins(comparison)
    if wins.passed:
        checks.append(_wins_beyond_length(comparison))
    if earlier and not comparison.identical:
        checks.append(_wins_under_earlier_judge(earlier))
    return Verdict([*checks, wins])


def _judge_beats_chance(accuracy: Interval) -> Check:
    passed = accuracy.low > 0.5
    claim = "is better than chance" if passed else "cannot be told from chance"
    return Check("Judge", passed, f"The judge {claim}: its held-out accuracy is {_with_interval(accuracy)}.")


def _avoids_repetition(comparison: Comparison) -> Check:
    new, old = comparison.candidate, comparison.baseline
    passed = max(new.repetition - old.repetition, new.repeated_words - old.repeated_words) <= MAX_ADDED_REPETITION
    figures = (
        f"{new.repeated_words:.0%} of an answer's words and {new.repetition:.0%} of its phrases are repeats, "
        f"against the baseline's {old.repeated_words:.0%} and {old.repetition:.0%}."
    )
    return Check("Repetition", passed, figures if passed else f"The model repeats itself: {figures}")


def _stays_varied(comparison: Comparison) -> Check:
    new, old = comparison.candidate.distinct_trigrams, comparison.baseline.distinct_trigrams
    passed = new >= MIN_VARIETY_RATIO * old
    figures = f"{new:.0%} of its phrases are distinct across answers, against the baseline's {old:.0%}."
    return Check("Variety", passed, figures if passed else f"The model repeats the same answers: {figures}")


def _ends_answers(comparison: Comparison) -> Check:
    new, old = comparison.candidate.finished, comparison.baseline.finished
    passed = new >= MIN_FINISHED_RATIO * old or old - new <= FINISHED_NOISE
    figures = f"{new:.0%} of its answers end, against the baseline's {old:.0%}."
    return Check("Endings", passed, figures if passed else f"The model runs on: {figures}")


def _wins_beyond_length(comparison: Comparison) -> Check:
    new, old = comparison.candidate.mean_tokens, comparison.baseline.mean_tokens
    figures = f"answers average {new:.0f} tokens, against the baseline's {old:.0f}"
    if max(new, old) <= SAME_LENGTH_RATIO * min(new, old):
        return Check("Length", True, f"Its {figures}.")
    if comparison.leads_at_equal_length():
        return Check("Length", True, f"Its {figures}, and it still leads at equal length.")
    return Check("Length", False, f"The model wins by length alone: its {figures}, with no clear lead at equal length.")


def _wins(comparison: Comparison) -> Check:
    rate = comparison.win_rate
    prompts = len(comparison.prompts)
    if comparison.identical:
        return Check("Win rate", False, f"The model equals its baseline: all {prompts} answers are the same.")
    figures = f"on {prompts:,} prompts its win rate is {_with_interval(rate)}"
    if rate.low > 0.5:
        return Check("Win rate", True, f"The model beats its baseline: {figures}.")
    if rate.high < 0.5:
        return Check("Win rate", False, f"The model is worse than its baseline: {figures}.")
    lead = abs(rate.value - 0.5)
    needed = required_sample_size(0.5 + max(lead, LEAST_LEAD))
    side = "better" if rate.value > 0.5 else "worse"
    shown = f"that it is {side}" if lead > LEAST_LEAD else "a lead of even one point"
    finding = f"The prompts are too few to tell which model is better: {figures}."
    return Check("Win rate", False, f"{finding} About {needed:,} prompts would show {shown}.", needed)


def _wins_under_earlier_judge(comparison: Comparison) -> Check:
    check = _wins(comparison)
    if check.passed and not (by_length := _wins_beyond_length(comparison)).passed:
        check = by_length
    return check._replace(name="Earlier judge", finding=f"Under the baseline's judge, t{check.finding[1:]}")


def _with_interval(share: Interval) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"
