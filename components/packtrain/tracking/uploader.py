"""The process that carries a step's journal to its trackers, with a thread for each, so that one may hang alone.

Its stdin closes when the step ends or dies. On stdout it reports `[tracker, problem]`, with null for one that is done.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from packtrain.errors import Failure
from packtrain.tracking import spool
from packtrain.tracking.backends import DESTINATIONS, Destination, prepare_libraries

SECONDS_BETWEEN_READS = 1.0
SECONDS_TO_LINGER = 30.0  # a step that is alive kills this process sooner

Report = Callable[[str, str | None], None]


class Ending(threading.Event):
    succeeded = False


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # W&B's Stop button sends it, and would end the other trackers too
    report, ending = _take_stdout(), Ending()
    prepare_libraries()
    threads = []
    for name in spool.Reader(folder).heading.trackers:
        reader = spool.Reader(folder)
        try:
            destination = DESTINATIONS[name](reader.heading, folder)
        except Exception as error:
            report(name, _explain(error, "check its installation"))
            continue
        threads.append(threading.Thread(target=_deliver, args=(name, destination, reader, ending, report)))
    for thread in threads:  # only now, since threads that import the same modules can deadlock
        thread.start()
    if threads:
        _await_end(ending, threads)


def _await_end(ending: Ending, threads: list[threading.Thread]) -> None:
    ending.succeeded = sys.stdin.buffer.read() == spool.SUCCEEDED
    ending.set()
    deadline = time.monotonic() + SECONDS_TO_LINGER
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _deliver(name: str, destination: Destination, reader: spool.Reader, ending: Ending, report: Report) -> None:
    started = last_try = False
    while not last_try:
        last_try, pause = ending.is_set(), SECONDS_BETWEEN_READS
        try:
            if not started:
                destination.start()
                started = True
            for entry in reader.unread():
                destination.log(entry)
            if last_try:
                destination.finish(ending.succeeded)
                report(name, None)
            else:
                destination.refresh()
        except Exception as error:
            report(name, _explain(error, destination.advice))
            pause = reader.heading.seconds_between_tries
        ending.wait(pause)


def _explain(error: BaseException, advice: str) -> str:
    """Never in a library's words, which may quote an address with its password, or a key."""
    if isinstance(error, Failure):
        return str(error).rstrip(".")
    while cause := error.__cause__ or error.__context__:
        error = cause
    return f"{advice} ({type(error).__name__})"


def _take_stdout() -> Report:
    """What the libraries print then goes the way of stderr."""
    descriptor = os.dup(1)
    os.dup2(2, 1)

    def report(name: str, problem: str | None) -> None:
        with suppress(OSError):  # the step is dead
            os.write(descriptor, json.dumps([name, problem]).encode() + b"\n")

    return report


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # the libraries' exit handlers would wait for their servers
