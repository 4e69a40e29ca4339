"""A step's result: files that exist once their manifest does."""

import tempfile
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from packtrain.errors import Failure
from packtrain.json_files import HISTORY_FILE
from packtrain.progress import say
from packtrain.store.documents import Damaged, Document, digest
from packtrain.store.location import Location
from packtrain.types import Metrics

MANIFEST, SPARE = "manifest.json", "spare-"


class StoredFile(BaseModel):
    size: int
    sha256: str


class Manifest(Document):
    step: str
    fingerprint: str
    attempt: str  # each attempt has a folder of its own, so that racing writers never mix
    metrics: Metrics
    files: dict[str, StoredFile]
    inputs: dict[str, str]  # step → its artifact's checksum

    @property
    def checksum(self) -> str:
        """Of the files alone, so that what was made from an artifact stands if that is rebuilt byte for byte."""
        # The history has times, so the same training writes it differently.
        return digest({name: file.sha256 for name, file in self.files.items() if name != HISTORY_FILE})


@dataclass(frozen=True)
class Artifacts:
    """The `artifacts/` folder of a store."""

    store: Location

    def home(self, step: str, fingerprint: str) -> Location:
        return self.store / "artifacts" / step / fingerprint

    def folder(self, manifest: Manifest) -> Location:
        return self.home(manifest.step, manifest.fingerprint) / manifest.attempt

    def find(self, step: str, fingerprint: str) -> Manifest | None:
        return Manifest.find(self.home(step, fingerprint) / MANIFEST)

    def reusable(self, step: str, fingerprint: str, inputs: Mapping[str, Manifest]) -> Manifest | None:
        """The artifact, if it is whole and was made from these very inputs.

        A fingerprint is not enough: a rebuilt input has the same one and, on a GPU, other weights.
        """
        manifest = self.find(step, fingerprint)
        return manifest if manifest and manifest.inputs == _checksums(inputs) and self.is_intact(manifest) else None

    def is_intact(self, manifest: Manifest) -> bool:
        """By the files' sizes, which takes no time. `fetch` checks their content."""
        files = ((self.folder(manifest) / name, stored.size) for name, stored in manifest.files.items())
        return all(file.has_size(size) for file, size in files)

    def publish(
        self, step: str, fingerprint: str, inputs: Mapping[str, Manifest], output: Path, metrics: Metrics
    ) -> Manifest:
        """Store the files in `output`. If a racing writer was first, its artifact is the one returned."""
        paths = {path.relative_to(output).as_posix(): path for path in output.rglob("*") if path.is_file()}
        manifest = Manifest(
            step=step,
            fingerprint=fingerprint,
            attempt=uuid.uuid4().hex[:8],
            metrics=metrics,
            files={name: _describe(Location.of(paths[name])) for name in sorted(paths)},
            inputs=_checksums(inputs),
        )
        self._upload(paths, self.folder(manifest))
        location = self.home(step, fingerprint) / MANIFEST
        while not location.create(manifest.encode()):
            seen = location.read_if_present()
            if winner := self.reusable(step, fingerprint, inputs):
                self.folder(manifest).remove()
                return winner
            if seen is not None and seen == location.read_if_present():  # and not one that a racer has just made
                location.remove()  # stale or damaged; its files stay, as a registered version may use them
        return manifest

    def fetch(self, manifest: Manifest, scratch: Path, wanted: Callable[[str], bool] = lambda _name: True) -> Path:
        """A local folder with the artifact's files, each checked. A local store's are used in place."""
        folder = self.folder(manifest)
        local = Path(folder.path) if folder.is_local else scratch / manifest.attempt
        for name in filter(wanted, manifest.files):
            if not (_arrives(folder / name, local / name, manifest.files[name]) or self._mend(manifest, name, local)):
                self._withdraw(manifest)
                raise Damaged(f"{folder / name} is damaged: run again, and {manifest.step} will be rebuilt.")
        return local

    def read(self, manifest: Manifest, name: str) -> bytes:
        """One small file, checked."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            return (self.fetch(manifest, Path(scratch), name.__eq__) / name).read_bytes()

    def back_up(self, manifest: Manifest) -> None:
        """A second copy for `fetch` to mend from, of an artifact that no later run could make again."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            local = self.fetch(manifest, Path(scratch))
            for name in manifest.files:
                (self._spare(manifest) / name).upload(local / name)

    def _upload(self, paths: Mapping[str, Path], folder: Location) -> None:
        try:
            for name, path in paths.items():
                (folder / name).upload(path)
        except OSError:  # what did arrive would keep a full disk full
            with suppress(Failure, OSError):
                folder.remove()
            raise

    def _mend(self, manifest: Manifest, name: str, local: Path) -> bool:
        """From the spare, or from a later attempt that made the same bytes."""
        place, rebuilt = self.folder(manifest) / name, self.find(manifest.step, manifest.fingerprint)
        twins = [self.folder(rebuilt)] if rebuilt and rebuilt.attempt != manifest.attempt else []
        for copy in (folder / name for folder in (self._spare(manifest), *twins)):
            if _arrives(copy, Path(copy.path) if copy.is_local else local / name, manifest.files[name]):
                place.upload(Path(copy.path) if copy.is_local else local / name)
                say(f"  {place} was damaged, and has been restored from {copy}")
                return True
        return False

    def _spare(self, manifest: Manifest) -> Location:
        return self.home(manifest.step, manifest.fingerprint) / f"{SPARE}{manifest.attempt}"

    def _withdraw(self, manifest: Manifest) -> None:
        published = self.find(manifest.step, manifest.fingerprint)
        if published and published.attempt == manifest.attempt:
            (self.home(manifest.step, manifest.fingerprint) / MANIFEST).remove()


def _arrives(source: Location, local: Path, expected: StoredFile) -> bool:
    """Whether `local` is the expected file, once it has been downloaded if need be."""
    with suppress(FileNotFoundError):
        if not source.is_local and not local.exists() and source.is_file():
            source.download(local)
        if _describe(Location.of(local)) == expected:
            return True
        if not source.is_local:
            local.unlink()
    return False


def _describe(file: Location) -> StoredFile:
    return StoredFile(size=file.size(), sha256=file.checksum())


def _checksums(inputs: Mapping[str, Manifest]) -> dict[str, str]:
    return {step: manifest.checksum for step, manifest in inputs.items()}
