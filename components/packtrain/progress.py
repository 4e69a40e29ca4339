"""Progress on stderr: a bar on a terminal, a plain line now and then in a log. And word that a step will be slow."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

SECONDS_BETWEEN_LINES = 20.0
MAX_SECONDS_BETWEEN_LINES = 600

Advance = Callable[[int, str], None]  # how much more is done, and a note such as the loss


@dataclass(frozen=True)
class Slowdown:
    """A fast path that failed. All of it is in our own words, so it may be stored and sent."""

    path: str  # as PACKTRAIN_SKIP_PATHS names it
    title: str  # of what failed
    cause: str
    advice: str
    rank: int | None = None  # if there are several
    step: str = ""
    run: str = ""
    may_skip: bool = True


_listeners: list[Callable[[Sequence[Slowdown]], None]] = []
_muted = threading.Event()
_last_wait_message = -math.inf


def mute() -> None:
    """Silence this process. Every rank but rank 0 does, since all would print the same."""
    _muted.set()


def say(message: str, every_rank: bool = False) -> None:
    if every_rank or not _muted.is_set():
        print(message, file=sys.stderr, flush=True)


def report_slowdowns(slowdowns: Sequence[Slowdown]) -> None:
    for listener in _listeners:
        listener(slowdowns)


@contextmanager
def on_slowdowns(listener: Callable[[Sequence[Slowdown]], None]) -> Iterator[None]:
    """Hear of this process's slowdowns, since a model knows nothing of the step that loads it."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Say what is being waited for, if that takes long. A timeout is up to the caller."""
    started = datetime.now()
    finished = threading.Event()

    def report() -> None:
        global _last_wait_message
        interval = SECONDS_BETWEEN_LINES
        while not finished.wait(interval):
            now = time.monotonic()
            interval = min(2 * interval, MAX_SECONDS_BETWEEN_LINES)
            if now - _last_wait_message >= SECONDS_BETWEEN_LINES:  # waits nest, and a file's parts wait at once
                _last_wait_message = now
                say(f"  Waiting for {what}, since {started:%H:%M:%S}")

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def progress(label: str, total: int, resumed_at: int = 0) -> AbstractContextManager[Advance]:
    return (_bar if sys.stderr.isatty() and not _muted.is_set() else _lines)(label, total, resumed_at)


@contextmanager
def _bar(label: str, total: int, resumed_at: int) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("  {task.description}", markup=False),
        bars.BarColumn(bar_width=20),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left  {task.fields[note]}", markup=False),
    )
    # A training step can take minutes, far longer than rich's usual window for estimating speed.
    display = bars.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600)
    with display:
        task = display.add_task(label, total=total, completed=resumed_at, note="")
        yield lambda amount, note: display.update(task, advance=amount, note=note)


@contextmanager
def _lines(label: str, total: int, resumed_at: int) -> Iterator[Advance]:
    started = last_line = time.monotonic()
    done = resumed_at

    def advance(amount: int, note: str) -> None:
        nonlocal done, last_line
        done = min(done + amount, total)
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            gained = done - resumed_at
            left = f", {timedelta(seconds=round((now - started) * (total - done) / gained))} left" if gained else ""
            say(f"  {label}: {done:,}/{total:,}{left}  {note}".rstrip())

    yield advance
