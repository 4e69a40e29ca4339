"""`packtrain data inspect` and `packtrain data show`."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from packtrain.data.records import Dropped, Question, count
from packtrain.data.sources import find_files, read_questions, recognise
from packtrain.store.models import PinnedModel
from packtrain_pipelines.commands import options
from packtrain_pipelines.commands.options import print_json, reporting_failure
from packtrain_pipelines.recipe_files import DEFAULT_RECIPE, load_recipe

if TYPE_CHECKING:
    from packtrain.data.template import Template

app = typer.Typer(help="Look at data before training on it.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def inspect(
    uris: Annotated[list[str], typer.Argument(metavar="URI...", help="Files, folders or globs.")],
    as_json: options.Json = False,
) -> None:
    """Give the layout and the counts. Loads no model."""
    dropped = Dropped()
    with reporting_failure(as_json):
        files = [file for uri in uris for file in find_files(uri)]
        layouts = {str(file): recognise(file).name for file in files}
        counts = count(read_questions(files, dropped))
    reasons = dict((+dropped).most_common())
    if as_json:
        formats = ", ".join(dict.fromkeys(layouts.values()))
        print_json({"format": formats, "files": layouts, **counts, "dropped": reasons})
        return
    for file, layout in layouts.items():
        print(f"{file}: {layout}")
    for name, number in (counts | {f"dropped: {reason}": number for reason, number in reasons.items()}).items():
        print(f"{number:>10,}  {name}")


@app.command()
def show(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A file, folder or glob.")],
    recipe: Annotated[
        str, typer.Option(metavar="RECIPE", help="Whose model, template and max_length to use.")
    ] = DEFAULT_RECIPE,
    model: options.Model = None,
    assignments: options.Assignments = None,
    number: Annotated[int, typer.Option("--count", metavar="N", min=1, help="How many questions.")] = 3,
) -> None:
    """Print a few questions as the model will see them."""
    with reporting_failure(), tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        loaded = load_recipe(recipe, (), model, assignments or ())
        questions = read_questions(find_files(uri), Dropped())
        folder = PinnedModel.pin(loaded.model).fetch(Path(scratch), weights=False)
        from packtrain.data.template import Template

        template = Template.load(folder, loaded.template)
        for index, question in enumerate(islice((item for item in questions if item.answers), number), 1):
            print(
                f"=== Question {index}",
                *_as_seen(question, template, loaded.max_length),
                sep="\n",
                end="\n\n",
            )


def _as_seen(question: Question, template: "Template", max_length: int) -> Iterator[str]:
    """Decoded from the token ids, so that cuts and end tokens show."""

    def text(ids: Sequence[int]) -> str:
        return str(template.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    numbers = {answer: number for number, answer in enumerate(question.answers, 1)}
    example = template.encode(question.prompt, list(numbers), max_length)
    if example is None:
        yield "--- dropped: no room for an answer in max_length"
        return
    yield f"--- prompt, {len(example.prompt)} tokens\n{text(example.prompt)}"
    best = set(question.best)
    for (answer, number), ids in zip(numbers.items(), example.answers, strict=True):
        notes = ", for SFT" * (answer in best) + ", cut" * (ids[-1] != template.end_id)
        yield f"--- answer {number}, {len(ids)} tokens{notes}\n{text(ids)}"
    if question.pairs:
        yield "--- pairs: " + ", ".join(f"{numbers[better]} > {numbers[worse]}" for better, worse in question.pairs)
