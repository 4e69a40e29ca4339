"""When each part runs: the checks all at once, and then each timed part alone."""

import time

from packtrain.progress import say

POLL_SECONDS = 0.5


class Schedule:
    """Deadlines are seconds from the start, so the time that a part leaves goes to the next."""

    def __init__(self, save):
        self._save, self._started = save, time.monotonic()

    def run(self, checks, checks_end, timed):
        """`timed` has (part, deadline). Those parts start up beside the checks, and then wait for their turn."""
        parts = [*checks, *(part for part, _ in timed)]
        try:
            for part in parts:
                part.start()
            self._wait(parts, checks_end)
            for part, deadline in timed:
                part.go()
                self._wait([part], deadline)
        finally:
            self._stop(parts, "was interrupted")
            self._save(self._elapsed())

    def _elapsed(self):
        return time.monotonic() - self._started

    def _wait(self, parts, deadline):
        busy = parts
        while busy and self._elapsed() < deadline:
            time.sleep(POLL_SECONDS)
            for part in (idle := [part for part in busy if not part.is_busy()]):
                say(f"[{self._elapsed():3.0f} s] {part.name}: {part.result()['status']}")
            busy = [part for part in busy if part not in idle]
            self._save(self._elapsed())
        self._stop(busy, "ran out of time")

    @staticmethod
    def _stop(parts, why):
        for part in parts:
            part.stop(why)
