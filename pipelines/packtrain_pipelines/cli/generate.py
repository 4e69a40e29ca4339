"""`packtrain generate`."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from packtrain import process
from packtrain.config.recipe import NAME_PATTERN
from packtrain.config.sections import Precision, SamplingConfig
from packtrain.config.specs import PPO
from packtrain.data.drop_stats import DropStats, FileStats
from packtrain.data.records import Question
from packtrain.data.source import RowLimit, make_reader
from packtrain.errors import BadInput
from packtrain.json_files import read_config
from packtrain.lifecycle.repair import fetch_model
from packtrain.models.hf.families import family_of
from packtrain.plan.schema import Plan
from packtrain.store.artifacts import Artifacts
from packtrain.store.hf.pinned_model import PinnedModel, is_hub_name
from packtrain.store.location import DEFAULT_STORE, Location
from packtrain.store.registry import Registry
from packtrain.types import Prompt, ask
from packtrain_pipelines.cli import options
from packtrain_pipelines.cli.options import print_json, reporting_failure
from packtrain_pipelines.recipes import load_source


def generate(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A name in the store, a folder, a URI, or a hub's owner/name."),
    ],
    typed: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]...")] = None,
    store: options.Store = DEFAULT_STORE,
    file: Annotated[
        str | None,
        typer.Option("--prompts", metavar="URI", help="Text with one on each line, rows, or a whole source."),
    ] = None,
    best_of: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=1024, help="Sample N, and keep the one that the reward scores highest."),
    ] = 1,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Whose reward that is. Default: the model's own run.")
    ] = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="Default: the model's own.")] = None,
    min_new_tokens: Annotated[
        int | None, typer.Option(min=1, help="Draw each prompt's limit from here up to --max-new-tokens.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(min=0.01, help="Default: the model's own.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    batch_size: Annotated[int | None, typer.Option(min=1, help="The most answers to sample at once.")] = None,
    with_prompt: Annotated[bool, typer.Option("--with-prompt", help="Print each prompt before its answer.")] = False,
    as_json: options.Json = False,
    precision: Annotated[Precision, typer.Option(help="Rounding can change a sampled answer.")] = "auto",
) -> None:
    """Answer prompts, with the template and the sampling that the model was evaluated with."""
    process.tune_memory()
    with reporting_failure(as_json), tempfile.TemporaryDirectory(prefix="packtrain-") as temporary:
        prompts = _prompts(typed or [], file)
        scratch = Path(temporary)
        if run and best_of == 1:
            raise BadInput("--run names the reward for --best-of: give that too, or leave --run out.")
        plan = _run_of(model, run, Location.of(store)) if best_of > 1 else None
        folder = _fetch(model, Location.of(store), scratch)
        from packtrain.evaluation.generate import GenerationOptions, answer_prompts, best_of_each
        from packtrain.models.hf.converters.convert import native_folder
        from packtrain.steps.inputs.rewards import reward_of_run

        folder = native_folder(folder, scratch)
        sampling = _sampling(folder, max_new_tokens, temperature, min_new_tokens)
        answers = answer_prompts(
            folder, prompts, GenerationOptions(sampling, precision, seed, None, best_of, batch_size)
        )
        if plan:
            answers = best_of_each(prompts, answers, reward_of_run(plan, scratch), plan.recipe[PPO].unfinished_penalty)
    rows = [{"prompt": prompt[-1].content, **answer._asdict()} for prompt, answer in zip(prompts, answers, strict=True)]
    if as_json:
        print_json({"answers": rows})
    else:
        print(*(f"{row['prompt']}\n{row['text']}" if with_prompt else row["text"] for row in rows), sep="\n\n")


def _prompts(typed: list[str], file: str | None) -> list[Prompt]:
    if not all(text.strip() for text in typed):
        raise BadInput("A prompt is empty: give it some text.")
    if not typed and not file:
        raise BadInput("No prompt is given: type some, or pass --prompts FILE.")
    return [*map(ask, typed), *(read_prompts(file) if file else ())]


def _run_of(model: str, run: str | None, store: Location) -> Plan:
    if not run and re.fullmatch(NAME_PATTERN, model) and (current := Registry(store, model).state().current):
        run = current.origin.run
    if not run:
        raise BadInput(
            f"`{model}` is no model that a run in {store} promoted, so --best-of has no reward: "
            "name a model's folder, and give --run."
        )
    if not (plan := Plan.in_store(store, run)):
        raise BadInput(f"{store} has no run `{run}`: check its name and --store.")
    if PPO.data not in plan.stages:
        raise BadInput(f"The run {run} is of the {plan.recipe.pipeline} pipeline, with no reward: give another --run.")
    return plan


def _fetch(model: str, store: Location, scratch: Path) -> Path:
    if re.fullmatch(NAME_PATTERN, model):
        if current := Registry(store, model).state().current:
            return fetch_model(current, Artifacts(store), scratch)
        if is_hub_name(model):
            raise BadInput(f"{store} has no promoted model `{model}`: give --store, a folder, or a hub's owner/name.")
    pinned = PinnedModel.pin(model)
    family_of(pinned.config())  # refuses a model that cannot run, before its weights are downloaded
    return pinned.fetch(scratch)


def _sampling(
    folder: Path, max_tokens: int | None, temperature: float | None, min_tokens: int | None
) -> SamplingConfig:
    """Take the model's generation config, overridden by the flags."""
    saved = read_config(folder / "generation_config.json")
    own = SamplingConfig(**{key: saved[key] for key in ("max_new_tokens", "temperature") if saved.get(key)})
    max_tokens = max_tokens or own.max_new_tokens
    if min_tokens and min_tokens > max_tokens:
        raise BadInput(f"--min-new-tokens is over the maximum of {max_tokens}: lower it, or raise --max-new-tokens.")
    return SamplingConfig(max_tokens, temperature or own.temperature, min_tokens)


def read_prompts(uri: str) -> list[Prompt]:
    """Read one prompt from each row, or each line of plain text, so that the answers line up with the rows."""
    source = replace(load_source(uri), format="prompts")
    stats = DropStats()
    if not (file := Location.of(source.uri)).is_file():
        raise BadInput(f"There is no file at {file}: give --prompts a text file with one on each line.")
    reader = make_reader(file, source)
    records = list(reader.read(FileStats(stats, source.uri), RowLimit(source.limit)))
    if stats.dropped:
        raise BadInput(f"{file} has a row that gives no prompt, {stats.describe(next(iter(stats.dropped)))}: fix it.")
    for _, row in zip(records, reader.rows(), strict=False):  # one after the last prompt does no harm
        if row.is_empty:
            raise BadInput(f"{file} has an empty row at {row.place}: give it a prompt, or take it out.")
    return [record.prompt for record in records if isinstance(record, Question)]
