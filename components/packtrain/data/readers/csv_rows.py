"""Streams rows from CSV and TSV, after finding the separator and the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from packtrain.data.drop_stats import MAX_BAD_SHARE, MAX_ROW, BadRow, too_large
from packtrain.data.readers.streams import Row, lines, open_text
from packtrain.errors import BadInput
from packtrain.store.location import Location

SEPARATORS = "\t,;|"
SNIFF_CHARACTERS = 1 << 18
MAX_TITLE_ROWS = 20

Cells = list[str]
Known = Callable[[Sequence[str]], int]  # how many of these names mean something

csv.field_size_limit(MAX_ROW)


@dataclass(frozen=True)
class Table:
    file: Location
    separator: str
    header: Sequence[str] | None  # None: it has none
    width: int
    skipped: int = 0  # rows, up to and with the header
    known: int = 0  # of the header's names
    ends_in_a_number: bool = False

    def rows(self, within: int | None = None) -> Iterator[Row]:
        """The quoting is told from the whole file, or from its first `within` rows."""
        assert self.header
        quoted = self._is_quoted(within)
        header = [name.lower() for name in self.header]
        for line, cells in islice(self._cells(quoted), self.skipped, None):
            if any(cell.strip() for cell in cells[self.width :]):
                yield Row(f"line {line}", {}, BadRow("row with more cells than the header"))
            elif _bare(cells[0]) != header[0] or list(map(_bare, cells)) != header:  # as in files that were joined
                yield Row(f"line {line}", dict(zip(self.header, cells + [""] * self.width, strict=False)))

    def _cells(self, quoted: bool) -> Iterator[tuple[int, Cells]]:
        with open_text(self.file) as text:
            reader = csv.reader(
                lines(text, self.file), delimiter=self.separator, quotechar='"' if quoted else None, strict=True
            )
            line = 1
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                if "limit" in str(error):
                    raise too_large(f"The row at line {line} of {self.file}") from None
                raise _StrayQuote(
                    f"The row at line {line} of {self.file} has a quote that is not closed, or text after one: "
                    "put the whole cell in quotes, and double those inside it."
                ) from None

    def _is_quoted(self, within: int | None) -> bool:
        """Spreadsheets quote cells in TSV and scripts seldom do, and then a stray quote would swallow rows."""
        if self.separator != "\t":
            return True
        as_lines = Counter(len(cells) == self.width for _, cells in islice(self._cells(quoted=False), within))
        if as_lines[False] > MAX_BAD_SHARE * as_lines.total():
            return True
        try:
            as_cells = sum(len(cells) == self.width for _, cells in islice(self._cells(quoted=True), within))
        except _StrayQuote:
            return False
        return self.width == 1 or as_cells >= as_lines[True]


class _StrayQuote(BadInput):
    pass


def sniff(file: Location, known: Known, names: Sequence[str] | None = None) -> Table:
    """Finds the separator and the header. `names` stand for a header that the file lacks."""
    with open_text(file) as text:
        head = text.read(SNIFF_CHARACTERS)
    candidates = [_candidate(file, separator, head, known, names) for separator in SEPARATORS]
    return max(candidates, key=lambda candidate: candidate[1])[0]


def is_table(file: Location, known: Known) -> bool:
    """A text file is a table if its lines have equally many tabs, indents aside, or begin with two known names."""
    with open_text(file) as text:
        head = [line.strip() for line in text.read(SNIFF_CHARACTERS).split("\n") if line.strip()]
    tabs, count = Counter(line.count("\t") for line in head).most_common(1)[0] if head else (0, 0)
    if tabs and count > max(1, 0.8 * len(head)):
        return True
    table = sniff(file, known)
    return table.known > 1 and table.skipped == 1


def _candidate(
    file: Location, separator: str, head: str, known: Known, names: Sequence[str] | None
) -> tuple[Table, tuple[int, int]]:
    """Returns the table that this separator gives, and how well it fits."""
    rows = [cells for cells in csv.reader(io.StringIO(head), delimiter=separator) if any(map(str.strip, cells))]
    widths = Counter(map(len, rows))
    if names:
        return Table(file, separator, names, len(names)), (0, widths[len(names)])
    width, whole = max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))
    table = Table(file, separator, None, width, ends_in_a_number=width == 2 and rows[0][-1].strip().isdigit())
    top = [[cell.strip() for cell in cells] for cells in rows[:MAX_TITLE_ROWS]]
    if (at := _header_row(top, known)) is not None:
        table = replace(table, header=top[at], width=len(top[at]), skipped=at + 1, known=known(top[at]))
    return table, (table.known, widths[table.width] if table.known else whole * (width > 1))


def _header_row(rows: Sequence[Cells], known: Known) -> int | None:
    """Finds the first row with the most known names. Short of two, it must be the first to fill all the columns.

    A later row with a number in it is data, though its other cells may read "Question" and "Feedback".
    """
    scores = [0 if at and any(map(str.isdigit, cells)) else known(cells) for at, cells in enumerate(rows)]
    if max(scores, default=0) > 1:
        return scores.index(max(scores))
    filled = [sum(map(bool, cells)) for cells in rows]
    if 1 in scores and max(filled[: scores.index(1)], default=0) < max(2, filled[scores.index(1)]):
        return scores.index(1)
    first = filled.index(max(filled)) if rows else None
    return first if first is not None and _are_names(rows[first]) else None


def _bare(cell: str) -> str:
    return cell.strip(' \ufeff"').lower()  # a byte-order mark keeps the quotes after it from being read as such


def _are_names(cells: Iterable[str]) -> bool:
    return all(re.fullmatch(r"[^\W\d][\w.-]{0,31}( [\w.-]{1,32}){0,2}", cell) for cell in cells if cell)
