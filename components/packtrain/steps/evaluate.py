"""Compare the new model with its baseline on held-out prompts, under the judge, and write the report."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict

from packtrain.config.specs.reward import JUDGE
from packtrain.config.step_spec import PREPARE
from packtrain.data.leakage import TRAINED_KEYS
from packtrain.evaluation.gate import Verdict, decide
from packtrain.evaluation.metrics import BestOf, Comparison, Interval, wilson
from packtrain.evaluation.report import Report
from packtrain.json_files import HISTORY_FILE
from packtrain.runtime.context import StepContext
from packtrain.runtime.execute import REPORT_WITHOUT_SAMPLES
from packtrain.steps.inputs.baseline import compare, unseen_prompts
from packtrain.store.versions import ORIGIN_FILE, REPORT, JudgeRecord, Origin
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    # A version's judge needs the base model for as long as the version is kept.
    ctx.group.on_rank0(lambda: ctx.plan.model.copy_to(ctx.plan.artifacts))
    prompts, available, passed_over = unseen_prompts(ctx, ctx.fetch(PREPARE))
    judge = _own_judge(ctx)
    comparison, earlier, best_of = compare(ctx, prompts, judge)
    verdict = decide(comparison, _judge_accuracy(ctx), earlier)
    report = _report(ctx, comparison, verdict, judge, passed_over, best_of)
    texts = {
        REPORT: report.html(),
        REPORT_WITHOUT_SAMPLES: report.html(samples=False),
        "answers.jsonl": "".join(_answer_lines(comparison)),
    }
    for name, text in texts.items():
        (ctx.output / name).write_text(text, encoding="utf-8")
    (ctx.output / ORIGIN_FILE).write_bytes(_origin(ctx, judge).encode())
    shutil.copyfile(ctx.fetch(PREPARE) / TRAINED_KEYS, ctx.output / TRAINED_KEYS)
    rate = comparison.win_rate
    return {
        "win_rate": rate.value,
        "win_rate_low": rate.low,
        "win_rate_high": rate.high,
        "earlier_judge_win_rate": earlier.win_rate.value if earlier else None,
        **(
            {
                "best_of_win_rate": best_of.over_single.win_rate.value,
                "win_rate_over_best_of": best_of.beaten.win_rate.value,
            }
            if best_of
            else {}
        ),
        "prompts": len(comparison.prompts),
        "prompts_available": available,
        "passed": verdict.passed,
        "prompts_needed": verdict.prompts_needed,
        "reason": verdict.reason,
    }


def _own_judge(ctx: StepContext) -> JudgeRecord:
    classifier = ctx.plan.reward_ref(JUDGE).model
    return JudgeRecord(
        title=classifier.title if classifier else "trained on data that no other step saw",
        files=ctx.inputs[JUDGE.name],
        base=None if classifier else ctx.plan.model,
        label=ctx.recipe[JUDGE].label,
        template=ctx.recipe.template,
        quantization=None if classifier else ctx.recipe.quantization,
    )


def _origin(ctx: StepContext, judge: JudgeRecord) -> Origin:
    plan = ctx.plan
    return Origin(
        base=plan.model,
        run=plan.run,
        baseline=plan.baseline.version if plan.baseline else None,
        judge=judge,
        recipe=asdict(plan.recipe),
        data=[file.model_dump() for file in plan.data],
        fingerprints={step: manifest.fingerprint for step, manifest in ctx.inputs.items()},
        metrics={step: manifest.metrics for step, manifest in ctx.inputs.items()},
    )


def _judge_accuracy(ctx: StepContext) -> Interval | None:
    """Bound a trained judge's accuracy. Questions are the independent trials, since their pairs share answers."""
    metrics = ctx.inputs[JUDGE.name].metrics
    return wilson(metrics["accuracy"], metrics["held_out_questions"]) if ctx.recipe[JUDGE].is_trained else None


def _report(
    ctx: StepContext,
    comparison: Comparison,
    verdict: Verdict,
    judge: JudgeRecord,
    passed_over: int,
    best_of: BestOf | None,
) -> Report:
    plan = ctx.plan
    trained = [step for step in ctx.step.inputs if HISTORY_FILE in ctx.inputs[step.name].files]
    return Report(
        name=plan.recipe.name,
        base_model=plan.model.title,
        baseline=plan.baseline_title,
        judge=judge.title,
        steps=plan.steps,
        verdict=verdict,
        comparison=comparison,
        metrics={step: manifest.metrics for step, manifest in ctx.inputs.items()},
        histories={step.name: json.loads((ctx.fetch(step) / HISTORY_FILE).read_bytes()) for step in trained},
        passed_over=passed_over,
        best_of=best_of,
        feedback=plan.feedback,
    )


def _answer_lines(comparison: Comparison) -> Sequence[str]:
    sides = {"candidate": comparison.candidate, "baseline": comparison.baseline}
    rows = (
        {"prompt": [turn._asdict() for turn in prompt]}
        | {name: side.answers[index]._asdict() | {"score": side.scores[index]} for name, side in sides.items()}
        for index, prompt in enumerate(comparison.prompts)
    )
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]
