"""What is left out of the data, by reason, and where."""

from collections import Counter, defaultdict
from itertools import groupby
from operator import itemgetter

from packtrain.errors import BadInput

MAX_BAD_SHARE = 0.05
PLACES_NAMED = 3


class Unusable(Exception):
    """A row that is well formed, and of no use. The message is the reason that it is counted under."""


class BadRow(Unusable):
    """A row that is not what its layout says. Many of them mean a broken export."""


class Tally:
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
        more = ", ..." * (self._counts[reason] > len(places))
        files = groupby((place.rpartition(", ") for place in places), itemgetter(0))
        told = "; ".join(", ".join([file, *(line for _, _, line in lines)]) for file, lines in files)
        return f"{reason} ({told}{more})" if places else reason


class FileTally:
    """One file's part of a tally, which knows when too much of the file is bad."""

    def __init__(self, tally: Tally, uri: str) -> None:
        self._tally, self.uri = tally, uri
        self.rows = self.bad = 0
        self._first_bad: list[str] = []

    def drop(self, reason: str, place: str | None = None, count: int = 1) -> None:
        self._tally.drop(reason, place and f"{self.uri.rpartition('/')[2]}, {place}", count)

    def skip(self, problem: Unusable, place: str) -> None:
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
