"""Files behind URIs: the few operations that packtrain needs of fsspec."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from packtrain.errors import BadInput, first_line

DEFAULT_STORE = "packtrain-store"


@dataclass(frozen=True)
class Location:
    """A file or folder on any file system. Like `Path`, it joins with `/`."""

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def of(cls, uri: str | Path) -> "Location":
        uri = str(uri)
        if "://" in uri and urlsplit(uri).password:
            # URIs are written to plans and logs, so this message must not repeat it either.
            raise BadInput("A URI holds a password: remove it, and give credentials through the environment.")
        try:
            fs, path = fsspec.url_to_fs(uri, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise BadInput(f"{uri} cannot be opened ({first_line(error)}): use a local path.") from None
        return cls(fs, os.path.normpath(path) if isinstance(fs, LocalFileSystem) else path.rstrip("/"))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else str(self.fs.unstrip_protocol(self.path))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.fs, self.path.rpartition("/")[0])

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def is_folder(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def children(self) -> list["Location"]:
        paths = self.fs.ls(self.path, detail=False) if self.is_folder() else []
        return [Location(self.fs, path) for path in sorted(paths)]

    def size(self) -> int:
        return int(self.fs.size(self.path))

    def open(self) -> IO[bytes]:
        return cast(IO[bytes], self.fs.open(self.path, "rb"))

    def read(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def checksum(self) -> str:
        digest = hashlib.sha256()
        with self.open() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    def write(self, content: bytes) -> None:
        """Replace the file whole: a reader sees the old content or the new."""
        if self.is_local:
            self._write_locally(content, os.replace)
        else:
            self.fs.pipe_file(self.path, content)

    def create(self, content: bytes) -> bool:
        """Write the file only if it is absent. Of racing writers, exactly one gets True."""
        try:
            if self.is_local:  # fsspec's own local `mode="create"` is not atomic
                self._write_locally(content, os.link)
            else:
                self.fs.pipe_file(self.path, content, mode="create")
        except FileExistsError:
            return False
        return True

    def upload(self, source: Path) -> None:
        if self.is_local:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, self.path)
        else:
            self.fs.put_file(str(source), self.path)

    def download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        self.fs.get_file(self.path, str(target))

    def remove(self) -> None:
        """Remove a file, or a folder and all in it. `fs.rm` would take brackets in the path for a glob."""
        for path in sorted(self.fs.find(self.path, withdirs=True), reverse=True):
            with suppress(FileNotFoundError):  # a racing writer was first, or the store has no real folders
                (self.fs.rmdir if self.fs.isdir(path) else self.fs.rm_file)(path)

    def _write_locally(self, content: bytes, put_in_place: Callable[[Path, Path], None]) -> None:
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            put_in_place(draft, target)
        finally:
            draft.unlink(missing_ok=True)
