"""Groups by key more values than memory holds."""

import errno
import os
import pickle
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Generic, Self, TypeVar

MEMORY_KIB = 16 << 10

Value = TypeVar("Value")


class ExternalSort(Generic[Value]):
    """Uses an unnamed SQLite database, which lies in TMPDIR and is gone when it is closed or the process is killed."""

    def __enter__(self) -> Self:
        self.count = 0
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"PRAGMA page_size = 32768; PRAGMA cache_size = -{MEMORY_KIB}; PRAGMA temp_store = FILE;"
            "PRAGMA journal_mode = OFF; CREATE TABLE entries (key BLOB, value BLOB)"
        )
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._database.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} in scratch space (TMPDIR)") from None

    def add(self, key: bytes, value: Value) -> None:
        self._database.execute("INSERT INTO entries VALUES (?, ?)", (key, pickle.dumps(value)))
        self.count += 1

    def groups(self) -> Iterator[tuple[bytes, Iterator[Value]]]:
        """Yields the keys in order, and each key's values as they were added."""
        # With no index SQLite merges sorted runs, and so reads the disk in order.
        entries = self._database.execute("SELECT key, value FROM entries ORDER BY key, rowid")
        for key, group in groupby(entries, itemgetter(0)):
            yield key, (pickle.loads(value) for _, value in group)
