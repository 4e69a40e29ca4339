"""Counts of the rows that are dropped, by reason and place, and the limits on one row's size."""

from collections import Counter, defaultdict
from itertools import groupby
from operator import itemgetter

from packtrain.errors import BadInput

MAX_BAD_SHARE = 0.05
PLACES_NAMED = 3

# Each limit is far above real data, and bounds what one row can cost.
MAX_ROW_MIB = 32
MAX_ROW = MAX_ROW_MIB << 20  # characters; also for all the rows that make one question or one tree
MAX_DEPTH = 200
MAX_TURNS = 1000


def too_large(where: str) -> BadInput:
    return BadInput(f"{where} is over {MAX_ROW_MIB} MiB, the most that a row may be: split it, or remove it.")


def too_deep(where: str) -> BadInput:
    return BadInput(f"{where} is nested too deeply, past {MAX_DEPTH} levels: flatten it, or remove it.")


class SkipRow(Exception):
    """Drops a row that is well formed but of no use. The message is the reason that it is counted under."""


class BadRow(SkipRow):
    """Drops a malformed row. Many of them mean a broken export."""


class DropStats:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self.places: defaultdict[str, list[str]] = defaultdict(list)  # reason → the first few

    @property
    def dropped(self) -> dict[str, int]:
        return dict((+self._counts).most_common())

    def drop(self, reason: str, place: str | None = None, count: int = 1) -> None:
        self._counts[reason] += count
        if place and len(self.places[reason]) < PLACES_NAMED:
            self.places[reason].append(place)

    def describe(self, reason: str) -> str:
        places = self.places.get(reason, [])
        more = ", ..." if self._counts[reason] > len(places) else ""
        files = groupby((place.rpartition(", ") for place in places), itemgetter(0))
        where = "; ".join(", ".join([file, *(line for _, _, line in lines)]) for file, lines in files)
        return f"{reason} ({where}{more})" if places else reason


class FileStats:
    """Counts one file's drops into `total`, and refuses a file that has too many bad rows."""

    def __init__(self, total: DropStats, uri: str) -> None:
        self._total = total
        self.uri = uri
        self.rows = self.bad = 0
        self._first_bad: list[str] = []

    def drop(self, reason: str, place: str | None = None, count: int = 1) -> None:
        self._total.drop(reason, place and f"{self.uri.rpartition('/')[2]}, {place}", count)

    def skip(self, problem: SkipRow, place: str) -> None:
        self.drop(str(problem), place)
        if isinstance(problem, BadRow):
            self.bad += 1
            if len(self._first_bad) < PLACES_NAMED:
                self._first_bad.append(f"{place} ({problem})")

    def check(self) -> None:
        if self.bad > MAX_BAD_SHARE * self.rows:
            raise BadInput(
                f"{self.bad:,} of {self.rows:,} rows read from {self.uri} are bad, which is over {MAX_BAD_SHARE:.0%}: "
                f"correct them, starting with {', '.join(self._first_bad)}."
            )
