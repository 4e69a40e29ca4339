"""What only Argo's container templates have."""

import json

from packtrain.errors import BadInput
from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.cluster.pod_fields import (
    CONTAINER_SECURITY,
    Object,
    container,
    nodes_and_volumes,
    without_empty,
)
from packtrain_pipelines.jobs.placement import Placement


def pod(arguments: list[str], placement: Placement, cluster: Cluster) -> Object:
    pool = placement.pool
    main = {"image": pool.image or "{{workflow.parameters.image}}", **container(arguments, pool, cluster)}
    main["env"] += [{"name": name, "value": value} for name, value in placement.env.items()]
    main["env"] += [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in placement.own_fields.items()
    ]
    metadata = without_empty(labels=pool.labels, annotations=pool.annotations)
    return without_empty(metadata=metadata, **nodes_and_volumes(pool), container=main)


def retry_strategy(retries: int) -> Object:
    """A preempted pod may end with any status or none, so all is retried but bad input."""
    return {
        "limit": str(retries),
        "retryPolicy": "Always",
        "expression": f"lastRetry.exitCode != '{BadInput.exit_status}'",
        "backoff": {"duration": "30s"},
    }


def helpers_patch() -> str:
    """Argo's own containers have no limits, which a quota refuses, and may have no security context."""
    resources = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
    helper = {"resources": resources, "securityContext": CONTAINER_SECURITY}
    return json.dumps({"initContainers": [{"name": "init", **helper}], "containers": [{"name": "wait", **helper}]})
