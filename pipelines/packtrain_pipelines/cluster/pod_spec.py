"""Turns a pool's settings into the fields of a pod spec."""

from typing import Any

from packtrain_pipelines.cluster.config import SCRATCH, SHARED_MEMORY, USER, Pool

Object = dict[str, Any]  # a Kubernetes object, or a part of one, as JSON
CONTAINER = "main"  # as Argo and KFP name a step's container, too

# These two, with a non-root user, are what the `restricted` Pod Security level asks for.
POD_SECURITY = {
    "runAsNonRoot": True,
    "runAsUser": USER,
    "runAsGroup": USER,
    "fsGroup": USER,
    "seccompProfile": {"type": "RuntimeDefault"},
}
CONTAINER_SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def container(arguments: list[str], pool: Pool) -> Object:
    """Build the container, apart from its name, its image and its environment."""
    return {
        "command": ["packtrain-step"],
        "args": arguments,
        "resources": _resources(pool),
        "volumeMounts": [{"name": "scratch", "mountPath": SCRATCH}, {"name": "shm", "mountPath": SHARED_MEMORY}],
        "securityContext": CONTAINER_SECURITY,
    }


def pod_fields(pool: Pool) -> Object:
    return without_empty(
        nodeSelector=pool.selector,
        tolerations=pool.all_tolerations,
        volumes=[
            {"name": "scratch", **_scratch(pool)},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": pool.shared_memory}},
        ],
    )


def without_empty(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if value}


def _resources(pool: Pool) -> Object:
    limits = {"cpu": pool.cpu, "memory": pool.memory} | ({pool.gpu_resource: str(pool.gpus)} if pool.gpus else {})
    return {"requests": limits | {"cpu": pool.cpu_request}, "limits": limits}


def _scratch(pool: Pool) -> Object:
    if not pool.storage_class:
        return {"emptyDir": {"sizeLimit": pool.scratch}}
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": pool.storage_class,
        "resources": {"requests": {"storage": pool.scratch}},
    }
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
