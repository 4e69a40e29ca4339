"""The JSON Lines file that buffers a step's metrics for the uploader: a `RunInfo`, then a `LogEntry` a line.

Unlike a pipe it never fills, so a tracker that comes back after an outage has missed nothing.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

SUCCEEDED = b"succeeded"  # sent on the uploader's stdin; a step that fails or is killed sends nothing
_FILE = "metrics.jsonl"

Log = Callable[[Mapping[str, float], int], None]  # takes metrics and the optimizer step; never blocks or raises


class RunInfo(NamedTuple):
    """A tracker's run, which is one step of a pipeline run."""

    project: str  # the recipe's name; MLflow calls it an experiment
    run: str
    step: str
    hparams: Mapping[str, Any]
    tensorboard_uri: str  # the folder for this step's event files

    @property
    def name(self) -> str:
        return f"{self.run}/{self.step}"


class LogEntry(NamedTuple):
    metrics: dict[str, float]
    step: int
    time: float


@contextmanager
def writer(folder: Path, info: RunInfo) -> Iterator[Log]:
    hparams = {
        key: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        for key, value in info.hparams.items()
    }
    with (folder / _FILE).open("wb", buffering=0) as stream:
        stream.write(json.dumps(info._replace(hparams=hparams)).encode() + b"\n")

        def log(metrics: Mapping[str, float], step: int) -> None:
            with suppress(Exception):  # such as a full disk
                scalars = {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
                stream.write(json.dumps(LogEntry(scalars, int(step), time.time())).encode() + b"\n")

        yield log


class Reader:
    def __init__(self, folder: Path) -> None:
        self._stream = (folder / _FILE).open("rb")
        self.info = RunInfo(*json.loads(self._stream.readline()))
        self._position = self._stream.tell()

    def unread(self) -> Iterator[LogEntry]:
        """Yield the new entries. One counts as read once the next is asked for, so a failed upload is retried."""
        self._stream.seek(self._position)
        while (line := self._stream.readline()).endswith(b"\n"):
            with suppress(json.JSONDecodeError):  # truncated by a full disk
                yield LogEntry(*json.loads(line))
            self._position += len(line)
