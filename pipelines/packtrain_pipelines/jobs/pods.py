"""Watches a Job's pods and streams their logs, since a preempted pod is soon deleted, with its status and its log."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from packtrain.errors import Failure
from packtrain.progress import say
from packtrain_pipelines.cluster.pod_spec import CONTAINER, Object
from packtrain_pipelines.jobs.api import POLL_SECONDS, Api, Unavailable

_DRAIN_SECONDS = 5
_PRINT_LOCK = threading.Lock()


@dataclass(frozen=True)
class WorkerPod:
    """One of a Job's pods, as it was last seen. To torchrun, and in messages, it is a node."""

    manifest: Object
    gone: bool = False
    single_node: bool = False

    def __str__(self) -> str:
        host = self.manifest["spec"].get("nodeName")
        where = f"pod {self.name} on {host}" if host else f"pod {self.name}"
        return f"The {where}" if self.single_node else f"Node {self.index} ({where})"

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def index(self) -> int:
        return int(self.manifest["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])

    def state(self, kind: str) -> Object | None:
        """Return the container's state if it is of this kind: `waiting`, `running` or `terminated`."""
        statuses = self.manifest["status"].get("containerStatuses", ())
        return next((each["state"].get(kind) for each in statuses if each["name"] == CONTAINER), None)

    @property
    def has_started(self) -> bool:
        return self.state("running") is not None or self.state("terminated") is not None

    @property
    def has_ended(self) -> bool:
        return self.gone or self.manifest["status"]["phase"] == "Failed" or self.state("terminated") is not None

    @property
    def is_deleted(self) -> bool:
        return self.gone or "deletionTimestamp" in self.manifest["metadata"]


class PodWatcher:
    def __init__(self, api: Api, job: Object) -> None:
        self._api = api
        self._single_node = job["spec"]["completions"] == 1
        self._selector = ",".join(f"{key}={value}" for key, value in job["spec"]["selector"]["matchLabels"].items())
        self._resource_version: str | None = None
        self._pods: dict[str, WorkerPod] = {}  # by name, oldest first
        self._stop_order: dict[str, int] = {}  # timestamps are whole seconds, too coarse to give it
        self._logs: dict[str, _LogStream] = {}

    def poll(self) -> list[WorkerPod]:
        """Watch for `POLL_SECONDS`, and stream the log of each pod that has started."""
        if self._resource_version is None:
            self._list()
        self._watch()
        for pod in self.pods():
            if pod.has_started and pod.name not in self._logs:
                self._logs[pod.name] = _LogStream(self._api, pod)
                self._logs[pod.name].start()
            if pod.has_ended and pod.name in self._logs:
                self._logs[pod.name].pod_ended.set()
        return self.pods()

    def pods(self) -> list[WorkerPod]:
        """Return each index's newest pod, since a resumed Job has new ones. The first to stop comes first."""
        newest = {pod.index: pod for pod in self._pods.values()}
        return sorted(newest.values(), key=lambda pod: self._stop_order.get(pod.name, len(self._stop_order)))

    def last_log_line(self) -> str:
        """Return the newest line of node 0, where rank 0 reports progress."""
        return next((log.last_line for log in reversed(self._logs.values()) if log.pod.index == 0), "")

    def close(self) -> None:
        """Drain the logs of the pods that have ended, and stop all streams, so that the step's own line comes last."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for log in self._logs.values():
            if log.pod_ended.is_set():
                log.join(max(deadline - time.monotonic(), 0))
        with _PRINT_LOCK:
            for log in self._logs.values():
                log.stopped = True

    def _list(self) -> None:
        listing = self._api.list("pods", label_selector=self._selector)
        listed = [*map(WorkerPod, sorted(listing["items"], key=lambda pod: pod["metadata"]["creationTimestamp"]))]
        for name in self._pods.keys() - {pod.name for pod in listed}:
            self._record(replace(self._pods[name], gone=True))
        for pod in listed:
            self._record(pod)
        self._resource_version = listing["metadata"].get("resourceVersion")

    def _watch(self) -> None:
        options = {"label_selector": self._selector, "resource_version": self._resource_version}
        try:
            for event in self._api.watch_pods(timeout_seconds=POLL_SECONDS, **options):
                self._record(WorkerPod(event["object"], gone=event["type"] == "DELETED"))
                self._resource_version = event["object"]["metadata"]["resourceVersion"]
        except (Unavailable, ValueError):  # an outage, an expired resource version (410 Gone) or a truncated event
            self._resource_version = None
            time.sleep(POLL_SECONDS)

    def _record(self, pod: WorkerPod) -> None:
        self._pods[pod.name] = replace(pod, single_node=self._single_node)
        succeeded = (pod.state("terminated") or {}).get("exitCode") == 0
        if (pod.has_ended or pod.is_deleted) and not succeeded:
            self._stop_order.setdefault(pod.name, len(self._stop_order))


class _LogStream(threading.Thread):
    """Copies a worker's log to this pod's. It reconnects, since a stream also ends when idle or in an outage."""

    def __init__(self, api: Api, pod: WorkerPod) -> None:
        super().__init__(daemon=True)
        self._api = api
        self._last_timestamp = ""
        self.pod = pod
        self.last_line = ""
        self.pod_ended = threading.Event()
        self.stopped = False

    def run(self) -> None:
        is_last = False
        try:
            while not self.stopped and not is_last:
                is_last = self.pod_ended.is_set()
                with suppress(Unavailable):
                    self._copy_lines(self._last_timestamp)
                self.pod_ended.wait(POLL_SECONDS)
        except Failure as failure:
            self._print(f"Warning: its log cannot be read. {failure}")

    def _copy_lines(self, since: str) -> None:
        for line in self._api.follow_log(self.pod.name, since):  # the server rounds `since` down to a second
            timestamp, _, text = line.decode(errors="replace").rstrip("\n").partition(" ")
            if timestamp[:1].isdigit() and timestamp > since:  # a kubelet's own error has no timestamp
                self._last_timestamp = timestamp
                self.last_line = text.strip()
                self._print(text)

    def _print(self, text: str) -> None:
        with _PRINT_LOCK:
            if not self.stopped:
                say(text if self.pod.single_node else f"[node {self.pod.index}] {text}")
