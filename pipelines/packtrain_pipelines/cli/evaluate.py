"""`packtrain evaluate`: the gate's report for any two models. It writes nothing to a store."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from packtrain import process
from packtrain.config.recipe import Recipe
from packtrain.config.specs import JUDGE
from packtrain.data.dedup import DataFile
from packtrain.data.held_out_rows import HeldOutRow
from packtrain.data.source import readers_of
from packtrain.data.splits import TEST_SET, stages_named
from packtrain.errors import BadInput
from packtrain.plan.comparison import rows_to_compare_on
from packtrain.plan.rewards import with_judge_for
from packtrain.rewards import source_of
from packtrain.rewards.function import FunctionRef
from packtrain.rewards.row_fields import check_fields
from packtrain.store.location import DEFAULT_STORE, Location
from packtrain.store.versions import REPORT
from packtrain_pipelines.cli import options
from packtrain_pipelines.cli.named_model import HELP, NamedModel
from packtrain_pipelines.cli.options import print_json, reporting_failure
from packtrain_pipelines.recipes import load_recipe

if TYPE_CHECKING:
    from packtrain.evaluation.result import Evaluation


def evaluate(
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help=HELP)],
    baseline: Annotated[str, typer.Option("--against", metavar="BASELINE", help="The model to beat, named likewise.")],
    recipe: Annotated[
        str, typer.Argument(metavar="[RECIPE]", help="Whose judge, system prompt, sampling and checks to use.")
    ] = "",
    data: options.Data = None,
    assignments: options.Assignments = None,
    store: options.Store = DEFAULT_STORE,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FOLDER", help="For the report, the answers and the metrics.")
    ] = "evaluation",
    as_json: options.Json = False,
) -> None:
    """Put any two models through the gate. Changes no registry."""
    process.tune_memory()
    with reporting_failure(as_json), tempfile.TemporaryDirectory(prefix="packtrain-") as temporary:
        loaded = load_recipe(recipe, data or (), None, assignments or ())
        files = _files(loaded, is_given=bool(data))
        loaded = with_judge_for(loaded, files)
        rows = _rows(loaded, files)
        folder = Path(output).absolute()
        if folder.is_file():
            raise BadInput(f"{folder} is a file: give --output a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        named = [NamedModel.resolve(name, Location.of(store)) for name in (candidate, baseline)]
        models = [(model.name, model.fetch(Path(temporary))) for model in named]
        found = _compare(loaded, models, rows, Path(temporary), folder)
        metrics = found.metrics()
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    if as_json:
        print_json({"status": "succeeded", "report": str(folder / REPORT), "metrics": metrics})
    else:
        print(f"{found.verdict.word.capitalize()}. {metrics['reason']}\nReport: {folder / REPORT}")


def _files(recipe: Recipe, is_given: bool) -> list[DataFile]:
    """Take all of `--data`. Of a recipe's own data, on which a model may have trained, take what a run holds out."""
    if not recipe.data:
        raise BadInput("No data is given: pass --data FILE, or list files under `data` in the recipe.")
    return [
        DataFile(
            reader, source, TEST_SET if is_given else stages_named(source.use or ()) or frozenset(reader.format.feeds)
        )
        for source in recipe.data
        for reader in readers_of(source)
    ]


def _with_fields_for(function: FunctionRef, files: Sequence[DataFile]) -> list[DataFile]:
    tested = "evaluate" if any("evaluate" in file.uses for file in files) else "ppo"
    for file in files:
        if tested in file.uses:
            check_fields(function, file.reader)
    return [file._replace(reader=replace(file.reader, reward_columns=function.columns())) for file in files]


def _rows(recipe: Recipe, files: Sequence[DataFile]) -> list[HeldOutRow]:
    source_of(JUDGE.name, recipe[JUDGE])  # refuses two at once
    if recipe[JUDGE].function:
        files = _with_fields_for(FunctionRef.of(JUDGE.name, recipe[JUDGE]), files)
    return rows_to_compare_on(recipe, files)


def _compare(
    recipe: Recipe, models: Sequence[tuple[str, Path]], rows: list[HeldOutRow], scratch: Path, output: Path
) -> "Evaluation":
    from packtrain.models.hf.converters.convert import native_folder
    from packtrain.steps.compare import compare_models, write_report
    from packtrain.steps.inputs.judges import load_ready_judge

    native = [(name, native_folder(folder, scratch)) for name, folder in models]
    judge = partial(load_ready_judge, recipe[JUDGE], scratch, output, recipe.precision)
    report = compare_models(recipe, native, rows, judge)
    write_report(report, output, and_without_samples=False)
    return report.evaluation
