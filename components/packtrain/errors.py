"""Failures that are reported in one sentence, without a traceback."""

import errno
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packtrain.redaction import redact

DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)

# These are matched in the message, since torch raises a plain `RuntimeError` for them, and safetensors and
# tokenizers one class for every error, with no errno.
_ALLOCATION_FAILURES = (os.strerror(errno.ENOMEM), "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_MIN_FREE_BYTES = 1 << 16


class Failure(Exception):
    """Work could not go on, for a reason that the message gives."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))  # it may quote a URI as it was typed, and goes to logs and the webhook


class BadInput(Failure):
    """The user must change something. The message names the cause and the fix."""

    exit_status = 2


class KernelFailed(Failure):
    """A kernel failed after its self-check, and is now turned off. So the same work may be tried again."""


class CredentialsExpired(Failure):
    """The store's key has expired or been revoked. Only a new process, or a new pod, can have the new one."""


class RankLost(Failure):
    """Another of the step's processes has stopped, so the cause is to be found there."""

    exit_status = 3


def as_failure(error: Failure | OSError) -> Failure:
    """Turn an `OSError` into a one-sentence failure."""
    if isinstance(error, Failure):
        return error
    if not error.filename:
        return Failure(f"{error.strerror or first_line(error)}.")
    if error.errno in DENIED:
        return BadInput(f"Access to {error.filename} is denied ({error.strerror}): allow it, or choose another place.")
    return Failure(f"{error.filename} cannot be used ({error.strerror}).")


def is_out_of_memory(error: BaseException) -> bool:
    torch = sys.modules.get("torch")
    kinds = (MemoryError, torch.OutOfMemoryError) if torch else (MemoryError,)
    return isinstance(error, kinds) or any(message in str(error) for message in _ALLOCATION_FAILURES)


def first_line(error: BaseException) -> str:
    """Cut a library's message to fit inside a sentence of ours."""
    return redact((str(error).strip() or type(error).__name__).splitlines()[0]).rstrip(".")


def describe_exit(exit_status: int) -> str:
    """Describe the exit of a process that left no error message."""
    killed = exit_status == -signal.SIGKILL
    return "was killed, as happens when memory runs out" if killed else f"ended with status {exit_status}"


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Report a library's failure to read a user's model as `BadInput`. They raise all kinds of exception for it."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or (isinstance(error, Failure) and not isinstance(error, BadInput)):
            raise  # the machine's fault or a server's, and not the model's
        raise BadInput(f"{what} does not load ({first_line(error)}): fix it, or copy the model again.") from None


@contextmanager
def report_full_disk(scratch: Path, local_store: Path | None) -> Iterator[None]:
    """Name the disk if a failure was caused by a full one. Free space is checked too, since numpy gives no cause."""
    try:
        yield
    except Exception as error:
        disks = {scratch.parent: "scratch space (TMPDIR)", local_store: "the store"}
        free = {path: shutil.disk_usage(path).free for path in disks if path and path.exists()}
        fullest = min(free, key=free.__getitem__)
        if free[fullest] > _MIN_FREE_BYTES and not any(message in str(error) for message in _DISK_FULL):
            raise
        raise Failure(f"The disk is full at {fullest}, which is {disks[fullest]}: make room, and run again.") from None
