"""Compare the new model with its baseline on held-out prompts, under the judge, and write the report."""

import json
from collections.abc import Sequence
from pathlib import Path

from packtrain.data.shards import read_prompts
from packtrain.data.template import Template
from packtrain.evaluation.answering import answer_prompts
from packtrain.evaluation.comparison import Comparison, Interval, Side, wilson
from packtrain.evaluation.gate import Verdict, decide
from packtrain.evaluation.judges import Classifier, Judge, TrainedJudge, judge_all
from packtrain.evaluation.report import Report
from packtrain.models.backbone import Backbone
from packtrain.models.roles import Scorer
from packtrain.steps.checks import damaged_baseline
from packtrain.steps.execution import REPORT
from packtrain.steps.workspace import Workspace
from packtrain.store.documents import Damaged, Metrics


def run(work: Workspace) -> Metrics:
    comparison = _compare(work)
    verdict = decide(comparison, _judge_accuracy(work))
    (work.output / REPORT).write_text(_report(work, comparison, verdict).html(), encoding="utf-8")
    (work.output / "answers.jsonl").write_text("".join(_answer_lines(comparison)), encoding="utf-8")
    rate = comparison.win_rate
    return {
        "win_rate": rate.value,
        "win_rate_low": rate.low,
        "win_rate_high": rate.high,
        "prompts": len(comparison.prompts),
        "passed": verdict.passed,
        "reason": verdict.reason,
    }


def _compare(work: Workspace) -> Comparison:
    """One model is in memory at a time."""
    recipe, candidate, baseline = work.recipe, work.fetch("merge-ppo"), _fetch_baseline(work)
    template = Template.load(candidate)
    held_out = read_prompts(work.fetch("prepare") / "evaluate-held-out")[: recipe.evaluate.prompts]
    prompts = [template.fit(prompt, recipe.max_prompt_tokens) for prompt in held_out]
    answers = [
        answer_prompts(model, prompts, recipe.ppo, recipe.precision, recipe.seed) for model in (candidate, baseline)
    ]
    judge = _load_judge(work)
    new, old = (Side(side, judge_all(judge, prompts, [answer.text for answer in side])) for side in answers)
    return Comparison(prompts, new, old)


def _fetch_baseline(work: Workspace) -> Path:
    current = work.plan.baseline
    if current is None:
        return work.fetch("merge-sft")
    try:
        return work.plan.artifacts.fetch(current.model, work.scratch)
    except Damaged:  # unlike an input, a version cannot be rebuilt
        raise Damaged(damaged_baseline(current)) from None


def _load_judge(work: Workspace) -> Judge:
    if work.plan.classifier:
        return Classifier(work.fetch("judge"), work.recipe.judge.label)
    base = work.base_model()
    scorer = Scorer.load(Backbone(base, work.recipe.precision), work.fetch("judge"))
    return TrainedJudge(scorer, Template.load(base, work.recipe.template))


def _judge_accuracy(work: Workspace) -> Interval | None:
    """A question's pairs share their answers, so it is the questions that count as independent trials."""
    metrics = work.inputs["judge"].metrics
    return None if work.plan.classifier else wilson(metrics["accuracy"], metrics["held_out_questions"])


def _report(work: Workspace, comparison: Comparison, verdict: Verdict) -> Report:
    plan = work.plan
    trained = [step for step, manifest in work.inputs.items() if "history.json" in manifest.files]
    return Report(
        name=plan.recipe.name,
        base_model=plan.model.title,
        baseline=f"version {plan.baseline.version}" if plan.baseline else "the SFT model",
        judge=plan.classifier.title if plan.classifier else "trained on pairs that the reward model never saw",
        verdict=verdict,
        comparison=comparison,
        metrics={step: manifest.metrics for step, manifest in work.inputs.items()},
        histories={step: json.loads((work.fetch(step) / "history.json").read_bytes()) for step in trained},
    )


def _answer_lines(comparison: Comparison) -> Sequence[str]:
    sides = {"candidate": comparison.candidate, "baseline": comparison.baseline}
    rows = (
        {"prompt": [turn._asdict() for turn in prompt]}
        | {name: side.answers[index]._asdict() | {"score": side.scores[index]} for name, side in sides.items()}
        for index, prompt in enumerate(comparison.prompts)
    )
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]
