"""An unfinished step's checkpoints. Each is a small artifact, and so is complete or absent."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from packtrain.progress import Slowdown, say
from packtrain.store.artifacts import Artifacts, Manifest
from packtrain.store.documents import Damaged

CHECKPOINTS = "checkpoints"


class Checkpoints:
    def __init__(
        self,
        artifacts: Artifacts,
        step: str,
        fingerprint: str,
        inputs: Mapping[str, Manifest],
        slowdowns: Callable[[], list[Slowdown]] = list,
    ) -> None:
        self._artifacts = artifacts
        self._step = step
        self._inputs = inputs
        self._prefix = f"{fingerprint}/{CHECKPOINTS}"
        self._folder = artifacts.home(step, self._prefix)
        self._last: int | None = None  # the one that this process stored or resumed from
        self._slowdowns = slowdowns
        self._inherited: list[Slowdown] = []

    def newest(self) -> int | None:
        return next((number for number in self._numbers() if self._find(number)), None)

    def restore(self, read: Callable[[Path], None]) -> None:
        for number in self._numbers():
            if self._read(number, read):
                self._last = number
                return
            say(f"  The checkpoint after step {number:,} is damaged, unfinished, or from other inputs.")

    def add(self, step: int, write: Callable[[Path], None]) -> None:
        """Save a checkpoint, and delete all earlier ones but the previous, which is the fallback."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            write(Path(scratch))
            fingerprint = f"{self._prefix}/{step}"
            self._artifacts.publish(self._step, fingerprint, self._inputs, Path(scratch), {}, self.slowdowns())
        previous, self._last = self._last, step
        for number in self._numbers():
            if number < step and number != previous:
                (self._folder / str(number)).remove()

    def slowdowns(self) -> list[Slowdown]:
        """Give what has slowed the step so far: in this run, and before the checkpoint that it resumed from."""
        return list({each.path: each for each in (*self._inherited, *self._slowdowns())}.values())

    def clear(self) -> None:
        self._folder.remove()

    def _read(self, number: int, read: Callable[[Path], None]) -> bool:
        if not (manifest := self._find(number)):
            return False
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            try:
                read(self._artifacts.fetch(manifest, Path(scratch)))
            except (Damaged, FileNotFoundError):  # a concurrent run may have just removed it
                return False
        self._inherited = manifest.slowdowns
        return True

    def _find(self, number: int) -> Manifest | None:
        return self._artifacts.reusable(self._step, f"{self._prefix}/{number}", self._inputs)

    def _numbers(self) -> list[int]:
        """List the optimizer steps, newest first. Files are listed, as some servers keep emptied folders."""
        names = {file.path.removeprefix(self._folder.path).split("/")[1] for file in self._folder.walk()}
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)
