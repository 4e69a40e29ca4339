"""The limits on one request to a server, and trying it again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from packtrain.progress import waiting

CONNECT_SECONDS = 10
SILENCE_SECONDS = 30.0  # with no byte from the server
PATIENCE_SECONDS = 60.0  # from the first failure: no try begins later
PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)

Reply = TypeVar("Reply")


def is_busy(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


async def with_retries(
    request: Callable[[], Awaitable[Reply]], may_pass: Callable[[Exception], bool], server: str
) -> Reply:
    with waiting(f"the server of {server}"):
        deadline = None
        for pause in PAUSES:
            try:
                return await request()
            except Exception as error:
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                if not may_pass(error) or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(pause)
        return await request()
