"""Calls the Kubernetes API in one namespace, with timeouts, and with retries that outlast an API server's restart.

Objects are plain dicts. The client's typed models drop the fields that are newer than they are, and a worker must
inherit all of a pod's volumes and variables.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from kubernetes.client import ApiException, BatchV1Api, CoreV1Api, CustomObjectsApi
from kubernetes.watch import Watch
from urllib3.exceptions import HTTPError

from packtrain.errors import BadInput, Failure
from packtrain.progress import say, waiting
from packtrain_pipelines.cluster.connection import reason_of
from packtrain_pipelines.cluster.pod_spec import CONTAINER, Object

POLL_SECONDS = 2
_REQUEST_OPTIONS = {"_preload_content": False, "_request_timeout": (5, 60)}  # seconds to connect, and to read
_RBAC_DENIAL = re.compile(r"cannot \w+ resource")  # a quota or an admission policy answers 403 too


class Unavailable(Failure):
    """The API server did not answer, or answered with a transient error."""


class Forbidden(BadInput):
    """The service account lacks an RBAC permission."""


@dataclass(frozen=True)
class Api:
    client: Any
    namespace: str
    retry_seconds: float = 600

    def get(self, resource: str, name: str) -> Object | None:
        return self._call("get", resource, name=name)

    def list(self, resource: str, **selectors: str) -> Object:
        return self._call("list", resource, **selectors) or {"items": [], "metadata": {}}

    def create(self, resource: str, body: Object) -> Object | None:
        """Return None if the name is taken."""
        return self._call("create", resource, body=body)

    def patch(self, resource: str, item: Object, changes: Object) -> Object | None:
        """Return None if the object has changed since it was read, or is gone."""
        precondition = {"metadata": {"resourceVersion": item["metadata"]["resourceVersion"]}}
        return self._call("patch", resource, name=item["metadata"]["name"], body=changes | precondition)

    def delete(self, resource: str, item: Object) -> None:
        """Delete this very object, without waiting for dependents: a pod on a lost node never goes."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
        self._call("delete", resource, name=item["metadata"]["name"], body=options)

    def admission_error(self, template: Object) -> str | None:
        """Find out, by a dry run, why the server would reject a pod of this template."""
        pod = template | {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "dry-run"}}
        try:
            self._method("create", "pods")(body=pod, dry_run="All").drain_conn()
        except (ApiException, HTTPError) as error:
            if getattr(error, "status", None) in (400, 403, 422) and not _RBAC_DENIAL.search(reason_of(error)):
                return reason_of(error)
        return None

    def watch_pods(self, **options: object) -> Iterator[Object]:
        """Yield watch events. It is not retried, since the caller must list the pods again."""
        with self._translating_errors("watch pods"):
            list_pods = CoreV1Api(self.client).list_namespaced_pod
            yield from self._watch.stream(list_pods, self.namespace, **options, **_REQUEST_OPTIONS)

    def follow_log(self, pod: str, since: str) -> Iterator[bytes]:
        """Yield timestamped lines. `read_namespaced_pod_log` has no `sinceTime`, which resuming a stream needs."""
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/log"
        query = [("container", CONTAINER), ("follow", "true"), ("timestamps", "true")]
        if since:
            query.append(("sinceTime", since))
        options = {"auth_settings": ["BearerToken"], "_return_http_data_only": True, **_REQUEST_OPTIONS}
        with (
            self._translating_errors("get pods/log"),
            closing(self.client.call_api(path, "GET", query_params=query, **options)) as response,
        ):
            yield from response

    @cached_property
    def _watch(self) -> Any:
        return Watch(return_type="object")

    def _method(self, verb: str, resource: str) -> Any:
        """Find the client's method, as in `BatchV1Api.read_namespaced_job` for `get` and `jobs`."""
        if resource == "workflows":
            method = getattr(CustomObjectsApi(self.client), f"{verb}_namespaced_custom_object")
            return partial(method, "argoproj.io", "v1alpha1", self.namespace, resource, **_REQUEST_OPTIONS)
        api = (BatchV1Api if resource == "jobs" else CoreV1Api)(self.client)
        method = getattr(api, f"{'read' if verb == 'get' else verb}_namespaced_{resource.removesuffix('s')}")
        return partial(method, namespace=self.namespace, **_REQUEST_OPTIONS)

    def _call(self, verb: str, resource: str, **arguments: object) -> Object | None:
        deadline = time.monotonic() + self.retry_seconds
        is_first_try = True
        while True:
            try:
                with self._translating_errors(f"{verb} {resource}"), waiting("the Kubernetes API"):
                    return dict(json.loads(self._method(verb, resource)(**arguments).data))
                return None  # a 404 or 409 was suppressed
            except Unavailable:
                if time.monotonic() >= deadline:
                    raise
            if is_first_try:
                say(f"The Kubernetes API does not answer. Retrying for {self.retry_seconds:g} seconds.")
            is_first_try = False
            time.sleep(POLL_SECONDS)

    @contextmanager
    def _translating_errors(self, action: str) -> Iterator[None]:
        """Raise the client's errors as ours, and suppress 404 Not Found and 409 Conflict."""
        try:
            yield
        except HTTPError:
            raise Unavailable("The Kubernetes API cannot be reached: let the step's pod connect to it.") from None
        except ApiException as error:
            if error.status not in (404, 409):
                raise self._failure(error.status, reason_of(error), action) from None

    def _failure(self, status: int, reason: str, action: str) -> Failure:
        if status == 403 and _RBAC_DENIAL.search(reason):
            hint = "apply this version's manifests, and run as their account `packtrain`"
            return Forbidden(f"The step's service account may not {action} in `{self.namespace}`: {hint}.")
        if status in (400, 422):
            return BadInput(f"Kubernetes refused to {action} ({reason}): correct the cluster file.")
        kind = Failure if status == 403 else Unavailable
        return kind(f"Kubernetes refused to {action} ({reason}): fix that, and run again.")
