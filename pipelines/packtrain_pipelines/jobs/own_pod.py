"""The pod that the platform started for a step, and what the pods that it makes take over from it."""

import re
from dataclasses import dataclass

from packtrain_pipelines.cluster import Pool
from packtrain_pipelines.cluster.pod_spec import POD_SECURITY, Object, container, nodes_and_volumes, without_empty
from packtrain_pipelines.jobs.placement import JOB_VARIABLE

CONTAINER = "main"  # as Argo and KFP name a step's, too

_PLATFORMS_VARIABLES = re.compile(rf"(ARGO|KFP)_\w+|{JOB_VARIABLE}")


@dataclass(frozen=True)
class OwnPod:
    manifest: Object

    @property
    def owner(self) -> Object:
        """A reference to the Workflow, which KFP's runs are too: it outlasts a retry's change of pods."""
        for owner in self.manifest["metadata"].get("ownerReferences", ()):
            if owner["kind"] == "Workflow":
                return reference(owner["apiVersion"], owner["kind"], owner)
        return reference("v1", "Pod", self.manifest["metadata"])

    def spec_like(self, arguments: list[str], pool: Pool) -> Object:
        """Give the spec of a pod in `pool` that has this one's identity, variables and data volumes.

        That includes what the platform, a webhook or a user's pipeline has added, such as a proxy or a claim.
        """
        own = self.manifest["spec"]
        main = {"name": CONTAINER, "image": pool.image or self._main["image"], **container(arguments, pool)}
        main |= without_empty(env=self._variables(), envFrom=self._main.get("envFrom"))
        spec = nodes_and_volumes(pool) | {
            key: own[key] for key in ("serviceAccountName", "imagePullSecrets") if key in own
        }
        volumes = self._data_volumes()
        spec["volumes"] += volumes.values()
        main["volumeMounts"] += [mount for mount in self._main.get("volumeMounts", ()) if mount["name"] in volumes]
        return spec | {"securityContext": self._security(), "containers": [main]}

    @property
    def _main(self) -> Object:
        containers: list[Object] = self.manifest["spec"]["containers"]
        return next(each for each in containers if each["name"] == CONTAINER)

    def _variables(self) -> list[Object]:
        """Of two with one name the last counts, and Argo's CRD refuses to have both."""
        kept = {each["name"]: each for each in self._main.get("env", ())}
        return [each for name, each in kept.items() if not _PLATFORMS_VARIABLES.fullmatch(name)]

    def _data_volumes(self) -> dict[str, Object]:
        """Leave out scratch space, Argo's binary and the API token."""
        mounted = {mount["name"] for mount in self._main.get("volumeMounts", ())}
        return {
            volume["name"]: volume
            for volume in self.manifest["spec"].get("volumes", ())
            if volume["name"] in mounted
            and volume.keys().isdisjoint({"emptyDir", "ephemeral", "image"})
            and not volume["name"].startswith("kube-api-access-")
        }

    def _security(self) -> Object:
        """A cluster may choose the ids, as OpenShift does, and then refuses others."""
        given = self.manifest["spec"].get("securityContext", {}) | self._main.get("securityContext", {})
        return POD_SECURITY | {key: given[key] for key in ("runAsUser", "runAsGroup", "fsGroup") if given.get(key)}


def reference(api_version: str, kind: str, names: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "name": names["name"], "uid": names["uid"]}
