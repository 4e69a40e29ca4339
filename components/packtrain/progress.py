"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta

SECONDS_BETWEEN_LINES = 20.0
MAX_SECONDS_BETWEEN_LINES = 600

Advance = Callable[[int, str], None]  # how much more is done, and a note such as the loss

_muted = threading.Event()
_last_wait_message = -math.inf


def mute() -> None:
    """Silence this process. Every rank but rank 0 does, since all would print the same."""
    _muted.set()


def say(message: str, every_rank: bool = False) -> None:
    if every_rank or not _muted.is_set():
        print(message, file=sys.stderr, flush=True)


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
