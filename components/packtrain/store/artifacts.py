"""A step's result: files that are published atomically, by a conditional put of their manifest."""

import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from packtrain.errors import Failure
from packtrain.json_files import HISTORY_FILE
from packtrain.progress import Slowdown, say
from packtrain.store.documents import Damaged, Document, digest
from packtrain.store.location import Location
from packtrain.types import Metrics

MANIFEST = "manifest.json"
BACKUP_PREFIX = "spare-"


class StoredFile(BaseModel):
    size: int
    sha256: str


class Manifest(Document):
    step: str
    fingerprint: str
    attempt: str  # each attempt has a folder of its own, so that concurrent writers never mix
    metrics: Metrics
    files: dict[str, StoredFile]
    inputs: dict[str, str]  # step → its artifact's checksum
    slowdowns: list[Slowdown] = []

    @property
    def checksum(self) -> str:
        """Hash the files alone, so that downstream artifacts stay valid if this is rebuilt byte for byte."""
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
        """Return the artifact, if it is intact and was made from exactly these inputs.

        A fingerprint is not enough: a rebuilt input has the same one and, on a GPU, other weights.
        """
        manifest = self.find(step, fingerprint)
        return manifest if manifest and manifest.inputs == _checksums(inputs) and self.is_intact(manifest) else None

    def is_intact(self, manifest: Manifest) -> bool:
        """Check the files' sizes, which is fast. `fetch` verifies their checksums."""
        files = ((self.folder(manifest) / name, stored.size) for name, stored in manifest.files.items())
        return all(file.has_size(size) for file, size in files)

    def publish(
        self,
        step: str,
        fingerprint: str,
        inputs: Mapping[str, Manifest],
        output: Path,
        metrics: Metrics,
        slowdowns: Sequence[Slowdown] = (),
    ) -> Manifest:
        """Store the files in `output`. If a concurrent writer was first, its artifact is the one returned."""
        paths = {path.relative_to(output).as_posix(): path for path in output.rglob("*") if path.is_file()}
        manifest = Manifest(
            step=step,
            fingerprint=fingerprint,
            attempt=uuid.uuid4().hex[:8],
            metrics=metrics,
            files={name: _describe(Location.of(paths[name])) for name in sorted(paths)},
            inputs=_checksums(inputs),
            slowdowns=list(slowdowns),
        )
        try:
            for name, path in paths.items():
                (self.folder(manifest) / name).upload(path)
        except OSError:  # a partial upload would keep a full disk full
            with suppress(Failure, OSError):
                self.folder(manifest).remove()
            raise
        location = self.home(step, fingerprint) / MANIFEST
        while not location.create(manifest.encode()):
            seen = location.read_if_present()
            if winner := self.reusable(step, fingerprint, inputs):
                self.folder(manifest).remove()
                return winner
            if seen is not None and seen == location.read_if_present():  # and not one that another writer has just made
                location.remove()  # stale or damaged; its files stay, as a registered version may use them
        return manifest

    def fetch(self, manifest: Manifest, scratch: Path, wanted: Callable[[str], bool] = lambda _name: True) -> Path:
        """Return a local folder with the artifact's files, each verified. A local store's are used in place."""
        folder = self.folder(manifest)
        local = folder.local_path or scratch / manifest.attempt
        for name in filter(wanted, manifest.files):
            if not (_verify(folder / name, local / name, manifest.files[name]) or self._repair(manifest, name, local)):
                self.unpublish(manifest)
                raise Damaged(f"{folder / name} is damaged: run again, and {manifest.step} will be rebuilt.")
        return local

    def read(self, manifest: Manifest, name: str) -> bytes:
        """Read and verify one small file."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            return (self.fetch(manifest, Path(scratch), name.__eq__) / name).read_bytes()

    def back_up(self, manifest: Manifest) -> None:
        """Copy an artifact that no later run could rebuild, so that `fetch` can repair it."""
        with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
            local = self.fetch(manifest, Path(scratch))
            for name in manifest.files:
                (self._backup(manifest) / name).upload(local / name)

    def _repair(self, manifest: Manifest, name: str, local: Path) -> bool:
        """Restore a file from the backup, or from a later attempt that made the same bytes."""
        damaged = self.folder(manifest) / name
        rebuilt = self.find(manifest.step, manifest.fingerprint)
        later = [self.folder(rebuilt)] if rebuilt and rebuilt.attempt != manifest.attempt else []
        for copy in (folder / name for folder in (self._backup(manifest), *later)):
            if _verify(copy, path := copy.local_path or local / name, manifest.files[name]):
                damaged.upload(path)
                say(f"  {damaged} was damaged, and has been restored from {copy}")
                return True
        return False

    def _backup(self, manifest: Manifest) -> Location:
        return self.home(manifest.step, manifest.fingerprint) / f"{BACKUP_PREFIX}{manifest.attempt}"

    def unpublish(self, manifest: Manifest) -> None:
        published = self.find(manifest.step, manifest.fingerprint)
        if published and published.attempt == manifest.attempt:
            (self.home(manifest.step, manifest.fingerprint) / MANIFEST).remove()


def _verify(source: Location, local: Path, expected: StoredFile) -> bool:
    """Tell whether `local` has the expected content, after downloading it from `source` if need be."""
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
