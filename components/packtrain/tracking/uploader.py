"""The process that uploads a step's spooled metrics. Each tracker has a thread, so one that hangs blocks no other.

Its stdin closes when the step ends or dies. On stdout it reports `[tracker, problem]`, with null for one that is done.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from packtrain.errors import Failure
from packtrain.tracking import spool
from packtrain.tracking.backends import TRACKERS, Tracker

POLL_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 30.0  # for when the step has died: a live one kills this process sooner


class Uploader:
    def __init__(self, folder: Path, sync_interval: float) -> None:
        self._folder = folder
        self._sync_interval = sync_interval
        self._step_ended = threading.Event()
        self._step_succeeded = False
        self._reports = os.dup(1)
        os.dup2(2, 1)  # what the SDKs print must not mix with the reports

    def run(self, names: list[str]) -> None:
        threads = []
        for name in names:
            reader = spool.Reader(self._folder)
            try:
                tracker = TRACKERS[name](reader.info, self._folder)
            except Exception as error:
                self._report(name, _describe(error, "check its installation"))
                continue
            threads.append(threading.Thread(target=self._upload, args=(name, tracker, reader)))
        for thread in threads:  # only now, since threads that import the same modules can deadlock
            thread.start()
        self._step_succeeded = bool(threads) and sys.stdin.buffer.read() == spool.SUCCEEDED
        self._step_ended.set()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())

    def _upload(self, name: str, tracker: Tracker, reader: spool.Reader) -> None:
        started = last_try = False
        next_sync = time.monotonic()
        while not last_try:
            last_try = self._step_ended.is_set()
            try:
                if not started:
                    tracker.start()
                    started = True
                for entry in reader.unread():
                    tracker.log(entry)
                if last_try:
                    tracker.finish(self._step_succeeded)
                    self._report(name, None)
                elif time.monotonic() >= next_sync:
                    tracker.sync()
                    next_sync = time.monotonic() + self._sync_interval
                self._step_ended.wait(POLL_SECONDS)
            except Exception as error:
                self._report(name, _describe(error, tracker.advice))
                self._step_ended.wait(self._sync_interval)

    def _report(self, name: str, problem: str | None) -> None:
        with suppress(OSError):  # the step is dead
            os.write(self._reports, json.dumps([name, problem]).encode() + b"\n")


def _describe(error: BaseException, advice: str) -> str:
    """Describe an error without an SDK's message, which may quote a password or a key."""
    if isinstance(error, Failure):
        return str(error).rstrip(".")
    while cause := error.__cause__ or error.__context__:
        error = cause
    return f"{advice} ({type(error).__name__})"


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # W&B's Stop button sends it, and would end the other trackers too
    sys.modules["torch"] = None  # type: ignore[assignment]  # tensorboardX would import it, for nothing
    Uploader(Path(sys.argv[1]), float(sys.argv[2])).run(sys.argv[3:])
    os._exit(0)  # the SDKs' exit handlers would wait for their servers
