"""Logs a step's metrics to TensorBoard, MLflow and Weights & Biases, none of which can fail or block the step.

The step only appends to a local spool file. A separate process, `uploader.py`, reads it and calls the trackers' SDKs.
"""

import json
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from packtrain.errors import first_line
from packtrain.progress import say
from packtrain.tracking import spool

SYNC_INTERVAL_SECONDS = 60.0  # between retries, and between uploads of event files
FINISH_TIMEOUT_SECONDS = 25.0
ABORT_TIMEOUT_SECONDS = 10.0  # someone has pressed Ctrl-C, or the pod is about to be killed


@contextmanager
def tracking(trackers: Sequence[str], info: spool.RunInfo, scratch: Path) -> Iterator[spool.Log]:
    with ExitStack() as stack:
        log: spool.Log = _ignore
        if trackers:
            try:
                folder = Path(tempfile.mkdtemp(prefix="tracking-", dir=scratch))
                log = stack.enter_context(spool.writer(folder, info))
                stack.enter_context(_uploader(list(dict.fromkeys(trackers)), folder))
            except (OSError, RuntimeError) as error:  # no room for a file, a process or a thread
                say(f"Warning: the trackers cannot start ({first_line(error)}). The step goes on without them.")
        yield log


def _ignore(_metrics: object, _step: int) -> None:
    pass


@contextmanager
def _uploader(trackers: Sequence[str], folder: Path) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "packtrain.tracking.uploader", folder, str(SYNC_INTERVAL_SECONDS), *trackers],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # the SDKs' messages may quote a password
        bufsize=0,
        start_new_session=True,  # out of reach of Ctrl-C, so that it lives to mark the run as failed
    ) as process:
        pending = list(trackers)
        listener = threading.Thread(target=_read_reports, args=(process, pending), daemon=True)
        succeeded = False
        try:
            listener.start()
            yield
            succeeded = True
        finally:
            _stop(process, succeeded)
            listener.join()
            late = process.returncode == -signal.SIGKILL
            for name in pending:
                _warn(name, "it did not finish in time" if late else f"its process ended with {process.returncode}")


def _read_reports(process: subprocess.Popen[bytes], pending: list[str]) -> None:
    """Act on each tracker's first report only: its problem, or that it has finished."""
    assert process.stdout
    for line in process.stdout:
        with suppress(ValueError):
            name, problem = json.loads(line)
            pending.remove(name)
            if problem:
                _warn(name, problem)


def _stop(process: subprocess.Popen[bytes], succeeded: bool) -> None:
    assert process.stdin
    try:
        with suppress(OSError), process.stdin:  # it has exited already
            process.stdin.write(spool.SUCCEEDED if succeeded else b"")
        with suppress(subprocess.TimeoutExpired):
            process.wait(FINISH_TIMEOUT_SECONDS if succeeded else ABORT_TIMEOUT_SECONDS)
    finally:
        process.kill()
        process.wait()


def _warn(name: str, problem: str) -> None:
    say(f"Warning: tracking in {name} failed, which does not affect the step: {problem}.")
