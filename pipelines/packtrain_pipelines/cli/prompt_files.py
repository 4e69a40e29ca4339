"""The prompts of a file, in its order: one for each row, so that the answers line up with the rows."""

from dataclasses import replace

from packtrain.data.drop_stats import DropStats, FileStats
from packtrain.data.records import Question
from packtrain.data.source import RowLimit, make_reader
from packtrain.errors import BadInput
from packtrain.store.location import Location
from packtrain.types import Prompt
from packtrain_pipelines.recipes import load_source


def read_prompts(uri: str) -> list[Prompt]:
    """Plain text has one on each line."""
    source, stats = replace(load_source(uri), format="prompts"), DropStats()
    if not (file := Location.of(source.uri)).is_file():
        raise BadInput(f"There is no file at {file}: give --prompts a text file with one on each line.")
    reader = make_reader(file, source)
    records = list(reader.read(FileStats(stats, source.uri), RowLimit(source.limit)))
    if stats.dropped:
        raise BadInput(f"{file} has a row that gives no prompt, {stats.describe(next(iter(stats.dropped)))}: mend it.")
    for _, row in zip(records, reader.rows(), strict=False):  # one after the last prompt does no harm
        if row.is_empty:
            raise BadInput(f"{file} has an empty row at {row.place}: give it a prompt, or take it out.")
    return [record.prompt for record in records if isinstance(record, Question)]
