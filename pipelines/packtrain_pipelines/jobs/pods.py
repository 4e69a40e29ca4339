"""A Job's pods, as they last were. They are watched, because one that is preempted is soon gone, with its story."""

import json
import time
from dataclasses import dataclass, replace

from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import Api, Unreachable
from packtrain_pipelines.jobs.own_pod import CONTAINER

WATCH_SECONDS = 2


@dataclass(frozen=True)
class Node:
    """One of the step's nodes, which is a pod on one of the cluster's machines."""

    pod: Object
    gone: bool = False
    alone: bool = False  # the Job has no other

    def __str__(self) -> str:
        machine = self.pod["spec"].get("nodeName")
        where = f"pod {self.name} on {machine}" if machine else f"pod {self.name}"
        return f"The {where}" if self.alone else f"Node {self.index} ({where})"

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def index(self) -> int:
        return int(self.pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])

    def state(self, kind: str) -> Object | None:
        """Its container's, if that is `waiting`, `running` or `terminated` as asked."""
        statuses = self.pod["status"].get("containerStatuses", ())
        return next((each["state"].get(kind) for each in statuses if each["name"] == CONTAINER), None)

    @property
    def has_started(self) -> bool:
        return self.state("running") is not None or self.state("terminated") is not None

    @property
    def has_ended(self) -> bool:
        return self.gone or self.pod["status"]["phase"] == "Failed" or self.state("terminated") is not None

    @property
    def is_deleted(self) -> bool:
        return self.gone or "deletionTimestamp" in self.pod["metadata"]


class Nodes:
    def __init__(self, api: Api, job: Object) -> None:
        self._api = api
        self._alone = job["spec"]["completions"] == 1
        self._selector = ",".join(f"{key}={value}" for key, value in job["spec"]["selector"]["matchLabels"].items())
        self._version: str | None = None
        self._by_name: dict[str, Node] = {}  # oldest first
        self._stopping: dict[str, int] = {}  # the order in which they began to, which whole seconds cannot tell

    def current(self) -> list[Node]:
        """Each index's newest pod, since a Job that is resumed has new ones. The first to stop comes first."""
        newest = {node.index: node for node in self._by_name.values()}
        return sorted(newest.values(), key=lambda node: self._stopping.get(node.name, len(self._stopping)))

    def refresh(self) -> None:
        """Takes `WATCH_SECONDS`."""
        if self._version is None:
            self._list()
        query: Object = {"labelSelector": self._selector, "resourceVersion": self._version}
        try:
            for line in self._api.lines("watch", "pods", watch="true", timeoutSeconds=WATCH_SECONDS, **query):
                self._take(json.loads(line))
        except (Unreachable, ValueError):  # or cut off within a line
            self._version = None
            time.sleep(WATCH_SECONDS)

    def _take(self, event: Object) -> None:
        if event["type"] == "ERROR":  # the server no longer remembers that far back
            self._version = None
        else:
            self._note(Node(event["object"], gone=event["type"] == "DELETED"))
            self._version = event["object"]["metadata"]["resourceVersion"]

    def _list(self) -> None:
        listing = self._api.list("pods", labelSelector=self._selector)
        present = sorted(map(Node, listing["items"]), key=lambda node: node.pod["metadata"]["creationTimestamp"])
        for name in self._by_name.keys() - {node.name for node in present}:
            self._note(Node(self._by_name[name].pod, gone=True))
        for node in present:
            self._note(node)
        self._version = listing["metadata"].get("resourceVersion")

    def _note(self, node: Node) -> None:
        self._by_name[node.name] = replace(node, alone=self._alone)
        succeeded = (node.state("terminated") or {}).get("exitCode") == 0
        if (node.has_ended or node.is_deleted) and not succeeded:
            self._stopping.setdefault(node.name, len(self._stopping))
