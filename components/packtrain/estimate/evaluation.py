"""The cost of the evaluation, if its verdict is clear at the first look."""

from dataclasses import dataclass
from statistics import fmean

from packtrain.config.specs import EVALUATE, JUDGE, MERGE_SFT, REWARD, SFT
from packtrain.data.splits import Split
from packtrain.estimate.context import Context, Cost
from packtrain.estimate.load import Load
from packtrain.estimate.power import held_out_prompts
from packtrain.estimate.result import duration
from packtrain.estimate.roofline import Memory, Roofline
from packtrain.estimate.scoring import Scoring
from packtrain.evaluation.knowledge.asking import FIRST_TOKENS
from packtrain.evaluation.knowledge.questions import general_questions
from packtrain.evaluation.probes import PROBED_ANSWERS, PROBES
from packtrain.evaluation.sequential import look_sizes

QUESTION_TOKENS = 24  # of a general question, in its template


@dataclass(frozen=True)
class _Contest:
    model: Roofline
    prompts: list[int]  # their lengths; none in a pipeline that reads only text
    answers: list[list[int]]  # each model's lengths, the candidate's first
    judges: list[Scoring]
    row: Load | None  # with its answer from the data, if losses decide

    def loads(self) -> list[Load]:
        return [Load.sampled(self.prompts, lengths) for lengths in self.answers] if self.prompts else []

    def look_seconds(self, count: int, is_first: bool) -> float:
        model = self.model
        seconds = len(self.answers) * model.loading_seconds + sum(judge.loading_seconds for judge in self.judges)
        if self.row:
            seconds += 2 * model.forward_seconds(self.row * count)
        if self.prompts and (is_first or self.judges):
            seconds += sum(model.decode_seconds(count, self.prompts, lengths) for lengths in self.answers)
            new, *others = self.loads()
            scored = [new] * len(others) + others
            seconds += sum(judge.seconds(load * count) for judge in self.judges for load in scored)
        return seconds


def evaluation_cost(ctx: Context) -> Cost:
    """A comparison's baseline is taken to be as large as its `model`."""
    limit = ctx.plan.sampling(EVALUATE, {} if ctx.plan.is_comparison else ctx.sample.metrics).max_new_tokens
    contest = _contest(ctx, limit)
    first, *later = looks = look_sizes(max(1, held_out_prompts(ctx.plan, ctx.survey)))
    seconds = contest.look_seconds(first, is_first=True) + _checks_seconds(ctx, contest, first)
    longest = max(contest.prompts, default=0) + limit
    memory = Memory.most_of(
        contest.model.decoding_memory(first, contest.prompts or [0], limit),
        *(scorer.memory(longest) for scorer in (*contest.judges, *_best_of_reward(ctx))),
    )
    if not ctx.device.is_gpu:  # the heap keeps the room of a model that was freed, and the next does not fit its gaps
        memory = memory._replace(peak=memory.peak + contest.model.weight_bytes)
    notes = [note for judge in contest.judges[:1] for note in judge.notes]
    if contest.prompts:
        mean = fmean(contest.answers[0])
        notes.append(f"The new model's answers' lengths are a guess from the data's: {mean:,.0f} tokens.")
    if later:
        more = sum(contest.look_seconds(stop - start, False) for start, stop in zip(looks, later, strict=False))
        notes.append(f"That is for {first:,} prompts. A close result takes {later[-1]:,}, and {duration(more)} more.")
    if ctx.plan.recipe[EVALUATE].suites:
        notes.append("`evaluate.suites` are not counted.")
    return Cost(seconds, memory, first * sum(load.tokens for load in contest.loads()), notes=notes)


def _contest(ctx: Context, limit: int) -> _Contest:
    plan = ctx.plan
    prompts = ctx.sample.prompt_lengths(Split("evaluate", held_out=True), plan.max_prompt_tokens(limit))
    tuned = ctx.answer_lengths(limit)
    answers = [tuned, tuned if plan.baseline or plan.is_comparison else [limit]]  # a base model's answers run on
    if not plan.baseline and plan.runs(SFT) and plan.candidate != MERGE_SFT:
        answers.append(tuned)
    if plan.runs(JUDGE) or (plan.is_comparison and not plan.recipe[JUDGE].is_trained):
        judge = Scoring.of(ctx, JUDGE)
        has_earlier = judge.is_trained and plan.baseline and plan.baseline.origin.judge
        return _Contest(ctx.frozen(), prompts, answers, [judge, judge] if has_earlier else [judge], None)
    rows = ctx.sample.some_examples(Split("sft", held_out=True)) or ctx.sample.some_examples(Split("sft"))
    if not rows:  # a comparison on a test set alone
        return _Contest(ctx.frozen(), prompts, answers, [], Load.sampled([round(fmean(prompts or [1]))], [limit]))
    return _Contest(ctx.frozen(), prompts, answers, [], Load.of(row.part(0, 1) for row in rows) * (1 / len(rows)))


def _checks_seconds(ctx: Context, contest: _Contest, count: int) -> float:
    """Time what is done only once: the general questions, the judge's probes and best-of-N."""
    config = ctx.plan.recipe[EVALUATE]
    model = contest.model
    seconds = 0.0
    if config.retention:
        asking = model.decode_seconds(len(general_questions()), [QUESTION_TOKENS], [FIRST_TOKENS])
        seconds += model.loading_seconds + 2 * asking
    for judge in contest.judges[:1]:
        seconds += 2 * len(PROBES) * judge.seconds(contest.loads()[0] * min(count, PROBED_ANSWERS))
    for reward in _best_of_reward(ctx):
        assert config.best_of
        sampled = Load.sampled(contest.prompts, contest.answers[0], config.best_of) * count
        seconds += model.decode_seconds(count, contest.prompts, contest.answers[0], config.best_of)
        seconds += reward.seconds(sampled) + model.loading_seconds + reward.loading_seconds
    return seconds


def _best_of_reward(ctx: Context) -> list[Scoring]:
    return [Scoring.of(ctx, REWARD)] if ctx.plan.recipe[EVALUATE].best_of and not ctx.plan.is_comparison else []
