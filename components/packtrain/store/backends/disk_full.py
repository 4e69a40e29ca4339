"""A full disk, told as such. Each library reports it in its own way, and numpy gives no cause at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packtrain.errors import Failure
from packtrain.store.location import Location

_NEARLY_NOTHING = 1 << 16  # bytes
_SIGNS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


@contextmanager
def naming_full_disk(scratch: Path, store: Location) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        places = {scratch.parent: "scratch space (TMPDIR)"} | (
            {Path(store.path): "the store"} if store.is_local else {}
        )
        free = {place: shutil.disk_usage(place).free for place in places if place.exists()}
        fullest = min(free, key=free.__getitem__)
        if free[fullest] > _NEARLY_NOTHING and not any(sign in str(error) for sign in _SIGNS):
            raise
        raise Failure(f"The disk is full at {fullest}, which is {places[fullest]}: make room, and run again.") from None
