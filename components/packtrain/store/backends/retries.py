"""The limits on one request to a server, and trying it again."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from packtrain.progress import waiting

CONNECT_SECONDS = 10
SILENCE_SECONDS = 30.0  # with no byte from the server
PATIENCE_SECONDS = 60.0  # from the first failure: no try begins later
BRIEF_PATIENCE_SECONDS = 3.0  # for an address that has never answered, and is more likely wrong than down
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_JITTER = random.Random()  # not the global generator, which a reward function may have seeded

Reply = TypeVar("Reply")


def is_busy(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


async def with_retries(
    request: Callable[[], Awaitable[Reply]], patience: Callable[[Exception], float], server: str
) -> Reply:
    """`patience` gives the seconds for which an error is tried again."""
    with waiting(f"the server of {server}"):
        first_failure, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await request()
            except Exception as error:
                first_failure = first_failure or time.monotonic()
                if time.monotonic() - first_failure >= patience(error):
                    raise
            await asyncio.sleep(pause * _JITTER.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
