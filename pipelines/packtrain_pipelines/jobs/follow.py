"""Staying with a Job until it ends."""

import time
from collections.abc import Callable

from packtrain.errors import BadInput, Failure
from packtrain.progress import say
from packtrain_pipelines.argo.status import STUCK_SECONDS
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import Api
from packtrain_pipelines.jobs.diagnose import best_guess, first_cause
from packtrain_pipelines.jobs.job_spec import condition, failure_of
from packtrain_pipelines.jobs.logs import Logs
from packtrain_pipelines.jobs.pending import Wait, what_is_awaited
from packtrain_pipelines.jobs.pods import Node, Nodes

LAST_WORDS_SECONDS = 45  # the pods' grace period, and some


class CannotStart(Failure):
    """A pod's image or Secret is missing, or the cluster refuses the pod."""


class Follower:
    def __init__(self, api: Api, job: Object, report: Callable[[str], None]) -> None:
        """`report` is told what the Job is doing, whenever that changes."""
        self._api, self._name, self._uid = api, job["metadata"]["name"], job["metadata"]["uid"]
        self._nodes, self._logs = Nodes(api, job), Logs(api)
        self._report, self._reported = report, ""
        self._waits: list[Wait] = []
        self._last_hope = time.monotonic()

    def wait(self) -> Failure | None:
        """Why the Job did not complete, if so."""
        try:
            return self._outcome(self._until_it_ends())
        finally:
            self._logs.drain()

    def _until_it_ends(self) -> Object | None:
        """Only the Job can say so: pods also stop when a queue suspends it."""
        while True:
            nodes, job = self._look(), self._job()
            if job is None or failure_of(job) or condition(job, "Complete"):
                return job
            self._tell(what_is_awaited(self._api, job, nodes))
            self._give_up_if_stuck()

    def _tell(self, waits: list[Wait]) -> None:
        for wait in waits:
            if wait not in self._waits:
                say(wait.note)
        self._waits = waits
        state = f"waiting. {waits[0].note}" if waits else f"running. {self._logs.last_line}".rstrip(". ")
        if state != self._reported:
            self._report(state)
            self._reported = state

    def _give_up_if_stuck(self) -> None:
        if not (hopeless := [wait.note for wait in self._waits if wait.hopeless]):
            self._last_hope = time.monotonic()
        elif time.monotonic() - self._last_hope > STUCK_SECONDS:
            raise CannotStart(hopeless[0])

    def _outcome(self, job: Object | None) -> Failure | None:
        deadline, nodes = time.monotonic() + LAST_WORDS_SECONDS, self._nodes.current()
        if not all(node.has_ended for node in nodes):  # the Job was read later than they were
            nodes = self._look()
        if job is None:  # perhaps by another attempt's pod, which saw it fail
            return first_cause(nodes) or Failure(f"The Job {self._name} was deleted.")
        if not (failure := failure_of(job)):
            return None
        if failure.get("reason") == "DeadlineExceeded":
            return BadInput(f"The Job {self._name} ran out of time: raise `deadline_hours`, and run again to resume.")
        # The node that failed first may be the last to exit.
        while not first_cause(nodes) and not all(node.has_ended for node in nodes) and time.monotonic() < deadline:
            nodes = self._look()
        return first_cause(nodes) or best_guess(nodes)

    def _look(self) -> list[Node]:
        self._nodes.refresh()
        nodes = self._nodes.current()
        self._logs.follow(nodes)
        return nodes

    def _job(self) -> Object | None:
        job = self._api.get("jobs", self._name)
        is_ours = job and job["metadata"]["uid"] == self._uid and "deletionTimestamp" not in job["metadata"]
        return job if is_ours else None
