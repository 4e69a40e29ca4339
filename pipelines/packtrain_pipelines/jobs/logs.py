"""The nodes' logs, copied into that of the step's pod, since their own pods will be deleted."""

import threading
import time
from contextlib import suppress

from packtrain.errors import Failure
from packtrain.progress import say
from packtrain_pipelines.jobs.api import PAUSE_SECONDS, Api, Unreachable
from packtrain_pipelines.jobs.own_pod import CONTAINER
from packtrain_pipelines.jobs.pods import Node

_DRAIN_SECONDS = 5
_ONE_AT_A_TIME = threading.Lock()


class Logs:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._copies: dict[str, _Copy] = {}

    def follow(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.has_started and node.name not in self._copies:
                self._copies[node.name] = _Copy(self._api, node)
                self._copies[node.name].start()
            if node.has_ended and node.name in self._copies:
                self._copies[node.name].ended.set()

    @property
    def last_line(self) -> str:
        """The newest line of node 0, whose first rank tells the progress."""
        return next((copy.last_line for copy in reversed(self._copies.values()) if copy.node.index == 0), "")

    def drain(self) -> None:
        """Wait for the last lines of those that have ended, and copy no more, so that the step has the last word."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for copy in self._copies.values():
            if copy.ended.is_set():
                copy.join(max(deadline - time.monotonic(), 0))
        with _ONE_AT_A_TIME:
            for copy in self._copies.values():
                copy.wanted = False


class _Copy(threading.Thread):
    def __init__(self, api: Api, node: Node) -> None:
        super().__init__(daemon=True)
        self._api, self.node = api, node
        self._last_time = self.last_line = ""
        self.ended, self.wanted = threading.Event(), True

    def run(self) -> None:
        """A stream also ends when it is idle, or when the server restarts."""
        is_last = False
        try:
            while self.wanted and not is_last:
                is_last = self.ended.is_set()
                with suppress(Unreachable):
                    self._copy_new_lines()
                self.ended.wait(PAUSE_SECONDS)
        except Failure as failure:
            self._say(f"Warning: its log cannot be read. {failure}")

    def _copy_new_lines(self) -> None:
        copied_until = self._last_time
        query = {"container": CONTAINER, "follow": "true", "timestamps": "true"}
        since = {"sinceTime": copied_until} if copied_until else {}  # the server rounds it down to a second
        for line in self._api.lines("get", "pods/log", self.node.name, **query, **since):
            written, _, text = line.decode(errors="replace").rstrip("\n").partition(" ")
            if written[:1].isdigit() and written > copied_until:  # a kubelet's own complaint has no time
                self._last_time = written
                self.last_line = text.strip()
                self._say(text)

    def _say(self, text: str) -> None:
        with _ONE_AT_A_TIME:
            if self.wanted:
                say(text if self.node.alone else f"[node {self.node.index}] {text}")
