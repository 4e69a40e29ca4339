"""A timeout on user code, which may never return."""

import faulthandler
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

GRACE_SECONDS = 30  # for code that ignores the signal, after which the process ends with its stack

_STDERR = 2


class TimeLimitExceeded(BaseException):
    """The time is up. It is no `Exception`, which a retry loop in the user code would catch."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupt the block after `seconds`. It stays on this thread and SIGALRM stays free, as graders use both."""
    finished = threading.Event()
    caller = threading.get_ident()

    def interrupt(_number: int, _frame: object) -> None:
        if not finished.is_set():
            raise TimeLimitExceeded

    def watch() -> None:
        pause = seconds
        while not finished.wait(pause):
            signal.pthread_kill(caller, signal.SIGUSR1)
            pause = 1  # its clean-up may hang too, as a thread pool's does

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            stack.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, interrupt))
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            stack.callback(watcher.join)
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=_STDERR)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        try:
            yield
        finally:
            finished.set()
