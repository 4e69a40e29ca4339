"""An unfinished step's checkpoints. Each is a small artifact, and so is whole or absent."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from packtrain.progress import say
from packtrain.store.artifacts import Artifacts, Manifest
from packtrain.store.documents import Damaged
from packtrain.store.location import Location

CHECKPOINTS = "checkpoints"


class Checkpoints:
    def __init__(self, artifacts: Artifacts, step: str, fingerprint: str, inputs: Mapping[str, Manifest]) -> None:
        self._artifacts, self._step, self._inputs = artifacts, step, inputs
        self._prefix = f"{fingerprint}/{CHECKPOINTS}"
        self._last: int | None = None  # the one that this process stored or resumed from

    def newest(self) -> int | None:
        return next((number for number in self._numbers() if self._find(number)), None)

    def restore(self, read: Callable[[Path], None]) -> None:
        for number in self._numbers():
            if self._read(number, read):
                self._last = number
                return
            say(f"  The checkpoint after step {number:,} is damaged, unfinished, or from other inputs.")

    def add(self, step: int, write: Callable[[Path], None]) -> None:
        """Keeps the one before too, to fall back on."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            write(Path(scratch))
            self._artifacts.publish(self._step, f"{self._prefix}/{step}", self._inputs, Path(scratch), {})
        spare, self._last = self._last, step
        for number in self._numbers():
            if number < step and number != spare:
                (self._folder / str(number)).remove()

    def clear(self) -> None:
        self._folder.remove()

    def _read(self, number: int, read: Callable[[Path], None]) -> bool:
        if not (manifest := self._find(number)):
            return False
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            try:
                read(self._artifacts.fetch(manifest, Path(scratch)))
            except (Damaged, FileNotFoundError):  # a racing run may have just removed it
                return False
        return True

    def _find(self, number: int) -> Manifest | None:
        return self._artifacts.reusable(self._step, f"{self._prefix}/{number}", self._inputs)

    def _numbers(self) -> list[int]:
        """From the files, since some servers go on listing a folder that has been emptied."""
        names = {file.path.removeprefix(self._folder.path).split("/")[1] for file in self._folder.walk()}
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    @property
    def _folder(self) -> Location:
        return self._artifacts.home(self._step, self._prefix)
