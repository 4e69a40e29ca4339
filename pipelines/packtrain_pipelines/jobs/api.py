"""The Kubernetes API in one namespace, for a pod that must outlast the server's restarts."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from kubernetes.client import ApiException
from urllib3.exceptions import HTTPError

from packtrain.errors import BadInput, Failure
from packtrain.progress import say, waiting
from packtrain_pipelines.cluster.connection import connect, reason_of
from packtrain_pipelines.cluster.pod_spec import Object

PAUSE_SECONDS = 2
_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 60
_METHODS = {"create": "POST", "delete": "DELETE", "patch": "PATCH"}
_ROOTS = {"jobs": "/apis/batch/v1", "workflows": "/apis/argoproj.io/v1alpha1"}

Result = TypeVar("Result")


class Unreachable(Failure):
    """The server gave no answer, or asked to be tried later."""


class Forbidden(BadInput):
    """The service account lacks a right."""


class _Overtaken(Exception):
    """What was named is gone, or is there already."""


@dataclass(frozen=True)
class Api:
    client: Any
    namespace: str
    patience: float = 600  # seconds of an outage to sit out

    @classmethod
    def of(cls, namespace: str) -> Self:
        try:
            return cls(connect()[0], namespace)
        except BadInput:
            raise BadInput("The step's pod has no API token: let its service account mount one.") from None

    def get(self, resource: str, name: str) -> Object | None:
        return self._call("get", resource, name)

    def list(self, resource: str, **query: object) -> Object:
        return self._call("list", resource, query=query) or {"items": [], "metadata": {}}

    def create(self, resource: str, body: Object) -> Object | None:
        """None if its name is taken."""
        return self._call("create", resource, body=body)

    def patch(self, resource: str, item: Object, changes: Object) -> Object | None:
        """None if it has changed since it was read, or is gone."""
        unchanged = {"metadata": {"resourceVersion": item["metadata"]["resourceVersion"]}}
        return self._call("patch", resource, item["metadata"]["name"], body=changes | unchanged)

    def delete(self, resource: str, item: Object) -> None:
        """Not a later one of its name. Nor does it wait for dependents, since a pod on a lost machine never goes."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
        self._call("delete", resource, item["metadata"]["name"], body=options)

    def refusal_of_pod(self, template: Object) -> str | None:
        """Ask, by a dry run, why the server would refuse a pod of this template."""
        pod = template | {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "dry-run"}}
        try:
            self._open("create", "pods", "", {"dryRun": "All"}, pod).drain_conn()
        except ApiException as refusal:
            reason = reason_of(refusal)
            return reason if refusal.status in (400, 403, 422) and not _lacks_a_right(reason) else None
        except HTTPError:
            return None
        return None

    def lines(self, verb: str, resource: str, name: str = "", **query: object) -> Iterator[bytes]:
        """A watch or a log as it comes. It is tried once, since only the caller knows where to go on from."""
        try:
            with self._translating(verb, resource), closing(self._open(verb, resource, name, query)) as response:
                yield from response
        except _Overtaken:
            return

    def _call(self, verb: str, resource: str, name: str = "", **parts: Object) -> Object | None:
        def once() -> Object:
            with self._translating(verb, resource), waiting("the Kubernetes API"):
                return dict(json.loads(self._open(verb, resource, name, **parts).data))

        try:
            return self._patiently(once)
        except _Overtaken:
            return None

    def _patiently(self, request: Callable[[], Result]) -> Result:
        deadline, told = time.monotonic() + self.patience, False
        while True:
            try:
                return request()
            except Unreachable:
                if time.monotonic() >= deadline:
                    raise
            if not told:
                say(f"The Kubernetes API does not answer. Trying again for {self.patience:g} seconds.")
                told = True
            time.sleep(PAUSE_SECONDS)

    def _open(
        self, verb: str, resource: str, name: str, query: Object | None = None, body: Object | None = None
    ) -> Any:
        kind, _, part = resource.partition("/")
        return self.client.call_api(
            "/".join(filter(None, (_ROOTS.get(kind, "/api/v1"), "namespaces", self.namespace, kind, name, part))),
            _METHODS.get(verb, "GET"),
            query_params=list((query or {}).items()),
            header_params={"Content-Type": "application/merge-patch+json"} if verb == "patch" else None,
            body=body,
            auth_settings=["BearerToken"],
            _return_http_data_only=True,
            _preload_content=False,
            _request_timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
        )

    @contextmanager
    def _translating(self, verb: str, resource: str) -> Iterator[None]:
        try:
            yield
        except HTTPError:
            raise Unreachable("The Kubernetes API cannot be reached: let the step's pod connect to it.") from None
        except ApiException as refusal:
            raise self._meaning(refusal.status, reason_of(refusal), f"{verb} {resource}") from None

    def _meaning(self, status: int, reason: str, action: str) -> Exception:
        if status in (404, 409):
            return _Overtaken()
        if status == 403 and _lacks_a_right(reason):
            cure = "apply this version's manifests, and run as their account `packtrain`"
            return Forbidden(f"The step's service account may not {action} in `{self.namespace}`: {cure}.")
        if status in (400, 422):
            return BadInput(f"Kubernetes refused to {action} ({reason}): correct the cluster file.")
        kind = Failure if status == 403 else Unreachable
        return kind(f"Kubernetes refused to {action} ({reason}): see to that, and run again.")


def _lacks_a_right(reason: str) -> bool:
    """Tell RBAC's refusal from a quota's or a policy's, which has the same status."""
    return bool(re.search(r"cannot \w+ resource", reason))
