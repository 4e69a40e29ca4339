"""Pools, and what the `steps` section changes in them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from packtrain.config.yaml_io import listed
from packtrain.plan.graph import PIPELINES, PLAN
from packtrain_pipelines.cluster.values import Cores, Image, Key, Label, Name, Queue, Resource, Section, Size, Text

STEP_POOLS: dict[str, str] = {PLAN: "cpu"} | {step.name: step.pool for steps in PIPELINES.values() for step in steps}
_CORES_PER_GPU, _GIB_PER_GPU = 4, 24


class Toleration(Section):
    key: Key | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: Label | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None

    @model_validator(mode="after")
    def _check(self) -> "Toleration":
        if self.value if self.operator == "Exists" else not self.key:
            raise ValueError("needs a `key` with `operator: Equal`, and no `value` with `operator: Exists`")
        return self


class Pool(Section):
    """Its amounts are those of one pod."""

    image: Image | None = None
    selector: dict[Key, Label] = {}
    tolerations: Annotated[list[Toleration], BeforeValidator(listed)] = []
    gpus: int = Field(default=0, ge=0)
    nodes: int = Field(default=1, ge=1, le=1000)
    queue: Queue | None = None
    gpu_resource: Resource = "nvidia.com/gpu"
    cpu: Cores = "2"
    memory: Size = "16Gi"
    shared_memory: Size = "2Gi"
    scratch: Size = "100Gi"
    storage_class: Name | None = None
    labels: dict[Key, Label] = {}
    annotations: dict[Key, Text] = {}

    @property
    def all_tolerations(self) -> list[dict[str, str]]:
        """GPU nodes are commonly tainted with the name of their resource."""
        for_gpus = Toleration(key=self.gpu_resource, operator="Exists", effect="NoSchedule")
        wanted = [*self.tolerations, for_gpus] if self.gpus else self.tolerations
        return [toleration.model_dump(exclude_none=True) for toleration in dict.fromkeys(wanted)]

    @property
    def is_gang(self) -> bool:
        return self.nodes > 1 or self.queue is not None

    @property
    def cpu_request(self) -> str:
        return self.cpu

    @property
    def small(self) -> "Pool":
        """For the platform's own pods, which only wait or report, and must find room when the workers find none."""
        return _SmallPool(**self.model_dump(include={"image", "selector", "tolerations", "labels", "annotations"}))

    def changed_by(self, changes: "Pool") -> "Pool":
        """Built anew from the keys that were given, so that the other defaults follow `gpus`."""
        return self.model_validate(self.model_dump(exclude_unset=True) | changes.model_dump(exclude_unset=True))


class _SmallPool(Pool):
    cpu: Cores = "1"
    memory: Size = "1Gi"
    scratch: Size = "1Gi"

    @property
    def cpu_request(self) -> str:
        """It is busy only while Python starts."""
        return "50m"


class GpuPool(Pool):
    gpus: int = Field(default=1, ge=0)
    cpu: Cores = Field(default_factory=lambda given: str(_CORES_PER_GPU * max(given["gpus"], 1)))
    memory: Size = Field(default_factory=lambda given: f"{_GIB_PER_GPU * max(given['gpus'], 1)}Gi")


def _in_one_pod(pool: Pool) -> Pool:
    if pool.is_gang:
        raise ValueError("has `nodes` or a `queue`, which only the `gpu` pool's steps can use: take that out")
    return pool


class Pools(Section):
    cpu: Annotated[Pool, AfterValidator(_in_one_pod)] = Pool()
    gpu: GpuPool = GpuPool()


def _of_known_steps(given: Any) -> Any:
    """An unknown step is refused as any unknown key is."""
    if not isinstance(given, dict):
        return given
    for name in given:
        if name not in STEP_POOLS:
            raise ValidationError.from_exception_data("", [{"type": "extra_forbidden", "loc": (name,), "input": name}])
    return {name: changes for name, changes in given.items() if changes is not None}


def _spread_only_on_gpus(steps: dict[str, Pool]) -> dict[str, Pool]:
    for name, changes in steps.items():
        if STEP_POOLS[name] == "cpu" and changes.is_gang:
            raise ValueError(f"gives `nodes` or a `queue` to `{name}`, which runs in one CPU pod: take that out")
    return steps


Steps = Annotated[dict[str, Pool], BeforeValidator(_of_known_steps), AfterValidator(_spread_only_on_gpus)]
