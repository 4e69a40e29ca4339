"""Plain text, split in fixed blocks so that one book has both a training and a held-out part."""

import re
from collections.abc import Iterable, Iterator

from packtrain.data.drop_stats import BadRow
from packtrain.data.formats.columns import Values, group_key, text
from packtrain.data.formats.rows import Note
from packtrain.data.records import Passage, split_key
from packtrain.data.splits import is_held_out

BLOCK = 4096  # characters. Changing it would move text across the split.
MAX_PASSAGE = 64 * BLOCK
LEAD = 64

# Where a token is least likely to lie across the cut: before a lone space, else before any white space.
_CUTS = (re.compile(r".*\S(?= \S)", re.DOTALL), re.compile(r".*\S(?=\s)", re.DOTALL))


def document(values: Values, _note: Note) -> Iterator[Passage]:
    if not (whole := text(values.get("text"), "text")):
        raise BadRow("empty document")
    return passages((whole[at : at + MAX_PASSAGE] for at in range(0, len(whole), MAX_PASSAGE)), group_key(values))


def passages(pieces: Iterable[str], group: bytes | None = None) -> Iterator[Passage]:
    """Blocks that follow each other on one side are joined again, so that training sees long stretches."""
    key, lead, run = b"", "", ""
    for block in _blocks(pieces):
        block_key = group or split_key(block)
        if run and (is_held_out(block_key) != is_held_out(key) or len(run) >= MAX_PASSAGE):
            yield Passage(key, lead, run, last=False)
            lead, run = run[-LEAD:], ""
        key, run = key if run else block_key, run + block
    if run:
        yield Passage(key, lead, run, last=True)


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """The same blocks however the text arrives, less the white space at its ends."""
    rest, begun = "", False
    for piece in pieces:
        rest = rest + piece if begun else piece.lstrip()
        begun = begun or bool(rest)
        start, end = 0, max(len(rest.rstrip()), len(rest) - MAX_PASSAGE)
        while end - start > BLOCK + 2:
            found = next(filter(None, (cut.match(rest, start + BLOCK // 2, start + BLOCK) for cut in _CUTS)), None)
            stop = found.end() if found else start + BLOCK
            yield rest[start:stop]
            start = stop
        rest = rest[start:]
    if rest := rest.rstrip():
        yield rest
