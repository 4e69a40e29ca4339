"""Failures that are told in one sentence, without a traceback."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from packtrain.redaction import redact

DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)

# torch and safetensors raise no class of their own for these.
_ALLOCATION_FAILURES = (os.strerror(errno.ENOMEM), "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


class Failure(Exception):
    """Work could not go on, for a reason that the message gives."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))  # it may quote a URI as it was typed, and goes to logs and the webhook


class BadInput(Failure):
    """The user must change something. The message names the cause and the cure."""

    exit_status = 2


class CredentialsExpired(Failure):
    """The store's key has expired or been withdrawn. Only a new process, or a new pod, can have the new one."""


class RankLost(Failure):
    """Another of the step's processes has stopped, so the cause is to be found there."""

    exit_status = 3


def as_failure(error: Failure | OSError) -> Failure:
    """Put the operating system's error into a sentence."""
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
    """A library's message, cut to fit inside a sentence of ours."""
    return redact((str(error).strip() or type(error).__name__).splitlines()[0]).rstrip(".")


def how_it_ended(exit_status: int) -> str:
    """Of a process that gave no reason."""
    killed = exit_status == -signal.SIGKILL
    return "was killed, as happens when memory runs out" if killed else f"ended with status {exit_status}"


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Around a library's reading of a user's model, for which each raises errors of its own kinds."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or (isinstance(error, Failure) and not isinstance(error, BadInput)):
            raise  # the machine's fault or a server's, and not the model's
        raise BadInput(f"{what} does not load ({first_line(error)}): mend it, or copy the model again.") from None
