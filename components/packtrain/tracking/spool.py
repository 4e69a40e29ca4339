"""The file through which a step's numbers reach its trackers: a heading, then a line of JSON for each entry.

Unlike a pipe it never fills, so a tracker that comes back after an outage has missed nothing.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import NamedTuple

SUCCEEDED = b"succeeded"  # the step's last word on the courier's stdin; a step that was killed says nothing

_NAME = "journal.jsonl"


class Heading(NamedTuple):
    trackers: list[str]
    model: str
    run: str
    step: str
    settings: dict[str, str | float]
    tensorboard: str
    seconds_between_tries: float

    @property
    def title(self) -> str:
        return f"{self.run}/{self.step}"


class Entry(NamedTuple):
    numbers: dict[str, float]
    step: int
    time: float


@contextmanager
def writing(folder: Path, heading: Heading) -> Iterator[Callable[[Mapping[str, float], int], None]]:
    with (folder / _NAME).open("wb", buffering=0) as stream:
        stream.write(_line(heading))

        def append(numbers: Mapping[str, float], step: int) -> None:
            with suppress(Exception):  # such as a full disk
                kept = {name: float(value) for name, value in numbers.items() if isinstance(value, Real)}
                stream.write(_line(Entry(kept, int(step), time.time())))

        yield append


def _line(content: Heading | Entry) -> bytes:
    return json.dumps(content).encode() + b"\n"


class Reader:
    def __init__(self, folder: Path) -> None:
        self._stream = (folder / _NAME).open("rb")
        self.heading = Heading(*json.loads(self._stream.readline()))
        self._position = self._stream.tell()

    def unread(self) -> Iterator[Entry]:
        """An entry counts as read once the next is asked for, so one whose delivery raised comes again."""
        self._stream.seek(self._position)
        while (line := self._stream.readline()).endswith(b"\n"):
            with suppress(json.JSONDecodeError):  # a full disk cut it short
                yield Entry(*json.loads(line))
            self._position += len(line)
