"""The prompts of a file, in its order: one for each row, so that the answers line up with the rows."""

from dataclasses import replace

from packtrain.data.drop_stats import FileTally, Tally
from packtrain.data.formats.reader import Quota, RowReader
from packtrain.data.records import Question
from packtrain.data.source import recognise
from packtrain.errors import BadInput
from packtrain.store.location import Location
from packtrain.types import Prompt
from packtrain_pipelines.recipes import load_source


def read_prompts(uri: str) -> list[Prompt]:
    """Plain text has one on each line."""
    source, tally = replace(load_source(uri), format="prompts"), Tally()
    if not (file := Location.of(source.uri)).is_file():
        raise BadInput(f"There is no file at {file}: give --prompts a text file with one on each line.")
    reader = recognise(file, source)
    assert isinstance(reader, RowReader)
    records = list(reader.read(FileTally(tally, source.uri), Quota(source.limit)))
    if tally.dropped:
        raise BadInput(f"{file} has a row that gives no prompt, {tally.describe(next(iter(tally.dropped)))}: mend it.")
    for _, row in zip(records, reader.rows(), strict=False):  # one after the last prompt does no harm
        if row.is_empty:
            raise BadInput(f"{file} has an empty row at {row.place}: give it a prompt, or take it out.")
    return [record.prompt for record in records if isinstance(record, Question)]
