"""Sending a step's numbers to TensorBoard, MLflow and Weights & Biases, none of which can fail it or hold it up.

The step only appends to a local journal. A process of its own, `courier.py`, reads that and talks to the trackers.
"""

import json
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packtrain.errors import first_line
from packtrain.progress import say
from packtrain.store.location import Location
from packtrain.tracking import spool

SECONDS_BETWEEN_TRIES = 60.0  # also between uploads of event files
SECONDS_TO_FINISH = 25.0
SECONDS_TO_FAIL = 10.0  # someone has pressed Ctrl-C, or the pod is about to be killed

Log = Callable[[Mapping[str, float], int], None]  # numbers and the optimizer step; it never blocks and never raises


@dataclass(frozen=True)
class Subject:
    model: str  # the recipe's name: the project or experiment
    run: str
    step: str
    settings: Mapping[str, object]  # flat recipe keys, as hyperparameters
    tensorboard: Location  # the folder for this step's event files


@contextmanager
def tracking(names: Sequence[str], subject: Subject, scratch: Path) -> Iterator[Log]:
    with ExitStack() as stack:
        log: Log = _ignore
        if names:
            try:
                folder = Path(tempfile.mkdtemp(prefix="tracking-", dir=scratch))
                log = stack.enter_context(spool.writing(folder, _heading(names, subject)))
                stack.enter_context(_courier(names, folder))
            except (OSError, RuntimeError) as error:  # no room for a file, a process or a thread
                say(f"Warning: the trackers cannot start ({first_line(error)}). The step goes on without them.")
        yield log


def _ignore(numbers: Mapping[str, float], step: int) -> None:
    pass


def _heading(names: Sequence[str], subject: Subject) -> spool.Heading:
    return spool.Heading(
        trackers=list(dict.fromkeys(names)),
        model=subject.model,
        run=subject.run,
        step=subject.step,
        settings={key: _scalar(value) for key, value in subject.settings.items()},
        tensorboard=str(subject.tensorboard),
        seconds_between_tries=SECONDS_BETWEEN_TRIES,
    )


def _scalar(value: object) -> str | float:
    return value if isinstance(value, str | int | float) else json.dumps(value, default=str)


@contextmanager
def _courier(names: Sequence[str], folder: Path) -> Iterator[None]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "packtrain.tracking.uploader", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # the libraries' messages may quote a password
        bufsize=0,
        start_new_session=True,  # out of reach of Ctrl-C, so that it lives to mark the step as failed
    )
    unheard = dict.fromkeys(names)
    listener = threading.Thread(target=_listen, args=(process, unheard), daemon=True)
    with process:
        succeeded = False
        try:
            listener.start()
            yield
            succeeded = True
        finally:
            _end(process, succeeded)
            listener.join()
            late = process.returncode == -signal.SIGKILL
            for name in unheard:
                _warn(name, "it did not finish in time" if late else f"its process ended with {process.returncode}")


def _listen(process: subprocess.Popen[bytes], unheard: dict[str, None]) -> None:
    """Only the first word of each tracker counts: what went wrong, or that it has finished."""
    assert process.stdout
    for line in process.stdout:
        with suppress(ValueError, KeyError):
            name, problem = json.loads(line)
            del unheard[name]
            if problem:
                _warn(name, problem)


def _end(process: subprocess.Popen[bytes], succeeded: bool) -> None:
    assert process.stdin
    try:
        with suppress(OSError), process.stdin:  # it has ended already
            process.stdin.write(spool.SUCCEEDED if succeeded else b"")
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_FINISH if succeeded else SECONDS_TO_FAIL)
    finally:
        process.kill()
        process.wait()


def _warn(name: str, problem: str) -> None:
    say(f"Warning: tracking in {name} failed, which does not affect the step: {problem}.")
