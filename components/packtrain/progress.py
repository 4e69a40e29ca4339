"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta

SECONDS_BETWEEN_LINES = 20.0
LONGEST_SILENCE_SECONDS = 600

Advance = Callable[[int, str], None]  # how much more is done, and a note such as the loss


_muted = threading.Event()
_wait_last_told = [-math.inf]


def mute() -> None:
    """In every rank but the first, since all would say the same."""
    _muted.set()


def say(message: str, every_rank: bool = False) -> None:
    if every_rank or not _muted.is_set():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Say what is being waited for, if that takes long. Setting a limit is up to the caller."""
    started = datetime.now()
    over = threading.Event()

    def tell() -> None:
        pause = SECONDS_BETWEEN_LINES
        while not over.wait(pause):
            now, pause = time.monotonic(), min(2 * pause, LONGEST_SILENCE_SECONDS)
            if now - _wait_last_told[0] >= SECONDS_BETWEEN_LINES:  # waits nest, and a file's ten parts all wait at once
                _wait_last_told[0] = now
                say(f"  Waiting for {what}, since {started:%H:%M:%S}")

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        over.set()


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
            last_line, gained = now, done - resumed_at
            left = f", {timedelta(seconds=round((now - started) * (total - done) / gained))} left" if gained else ""
            say(f"  {label}: {done:,}/{total:,}{left}  {note}".rstrip())

    yield advance
