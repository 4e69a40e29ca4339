"""Put two ready models through the gate, and write the report. `packtrain evaluate` does the same outside a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from packtrain.config.recipe import Recipe
from packtrain.config.sections import SamplingConfig
from packtrain.config.specs import EVALUATE, JUDGE
from packtrain.data.held_out_rows import HeldOutRow
from packtrain.evaluation.compare import Contest, compare
from packtrain.evaluation.generate import GenerationOptions
from packtrain.evaluation.judges import Judge
from packtrain.evaluation.knowledge import check_knowledge
from packtrain.evaluation.report import Report
from packtrain.evaluation.result import ANSWERS_FILE
from packtrain.evaluation.served_model import DeviceSlot, ServedModel, template_to_serve
from packtrain.plan.data import check_unchanged, rows_of
from packtrain.plan.suites import check_suites_unchanged
from packtrain.redaction import redact
from packtrain.runtime.context import StepContext
from packtrain.runtime.execute import REPORT_WITHOUT_SAMPLES
from packtrain.runtime.slowdowns import warnings_up_to
from packtrain.steps.inputs.judges import load_pinned_judge
from packtrain.steps.inputs.models import as_native
from packtrain.store.versions import REPORT
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    plan = ctx.plan
    rows = ctx.group.on_rank0(partial(rows_of, plan))
    ctx.group.on_rank0(partial(check_unchanged, plan))
    models = [(pinned.title, as_native(ctx, ctx.model(pinned))) for pinned in (plan.model, plan.against)]
    report = compare_models(ctx.recipe, models, rows, partial(load_pinned_judge, ctx))
    check_suites_unchanged(plan)
    write_report(replace(report, warnings=warnings_up_to(plan, ctx.step.name)), ctx.output)
    return report.evaluation.metrics() | {"verdict": report.evaluation.verdict.word}


def compare_models(
    recipe: Recipe,
    models: Sequence[tuple[str, Path]],
    rows: Sequence[HeldOutRow],
    titled_judge: Callable[[], tuple[str, Judge]],
) -> Report:
    """`models` has the candidate's title and folder, and then the baseline's. With no ready judge, loss decides."""
    # Loaded once now, so that a wrong judge is refused before the models have answered.
    title = None if recipe[JUDGE].is_trained else titled_judge()[0]
    sampling = SamplingConfig.of(**recipe.sampling_keys)
    generation = GenerationOptions.to_compare([folder for _, folder in models], recipe, sampling)
    slot = DeviceSlot()
    new, old = (
        ServedModel(redact(name), folder, generation, slot, template_to_serve(folder, recipe.template))
        for name, folder in models
    )
    knowledge = check_knowledge(recipe[EVALUATE], recipe.system, new, old, old)
    judge = (lambda: titled_judge()[1]) if title else None
    contest = Contest(new, old, rows, recipe.max_prompt_tokens, judge, judge_is_a_function=bool(recipe[JUDGE].function))
    return Report(new.title, old.title, title, compare(contest, knowledge))


def write_report(report: Report, folder: Path, and_without_samples: bool = True) -> None:
    (folder / REPORT).write_text(report.html(), "utf-8")
    (folder / ANSWERS_FILE).write_text("".join(report.evaluation.answer_lines()), "utf-8")
    if and_without_samples:
        (folder / REPORT_WITHOUT_SAMPLES).write_text(report.html(samples=False), "utf-8")
