"""Failures that are told in one sentence, without a traceback."""


class Failure(Exception):
    """Work could not go on, for a reason that the message gives."""

    exit_status = 1


class BadInput(Failure):
    """The user must change something. The message names the cause and the cure."""

    exit_status = 2


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside a sentence of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
