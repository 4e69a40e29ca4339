"""Maps a function over a stream of batches in a process pool, in order and with a bounded queue."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any, TypeVar

from packtrain import process
from packtrain.errors import Failure

MAX_WORKERS = 16  # more than the one process that reads can keep busy

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_function: Callable[[Any], Any]  # in a worker


def in_parallel(
    function: Callable[[Batch], Result], batches: Iterable[Batch], workers: int
) -> Generator[Result, None, None]:
    """The workers are forked, so that they share the tokenizer and need not import its library again."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # its threads do not survive a fork, and are slow on single words
    batches = iter(batches)
    first = list(islice(batches, 2))
    if len(first) < 2 or workers < 2:
        yield from map(function, chain(first, batches))
        return
    workers = min(workers, MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _init_worker, (function,)) as pool:
        try:
            for batch in chain(first, batches):
                pending.append(pool.submit(_call, batch))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        except BrokenProcessPool:
            raise Failure("A process that tokenizes was killed, as happens when memory runs out: run again.") from None


def _init_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    process.end_with_parent()


def _call(batch: Any) -> Any:
    return _function(batch)
