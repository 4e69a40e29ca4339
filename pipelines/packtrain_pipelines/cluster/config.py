"""The whole file, and reading it."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from packtrain.config.yaml_io import explain, listed, parse_yaml
from packtrain.errors import BadInput
from packtrain.process import SCRATCH_VARIABLE, SHARD_CHOICES, SHARD_VARIABLE
from packtrain.redaction import has_secret
from packtrain.store.location import Location
from packtrain_pipelines.cluster.pools import STEP_POOLS, Pool, Pools, Steps, Toleration
from packtrain_pipelines.cluster.values import Image, Name, Namespace, Section, Text, Variable, shaped
from packtrain_pipelines.recipes import MAX_YAML_BYTES
from packtrain_pipelines.submission.parameters import split_field

DEFAULT_IMAGE = f"packtrain:{version('packtrain')}"
USER = 10001  # the image's
SCRATCH, SHARED_MEMORY = "/scratch", "/dev/shm"

# KFP cannot take a whole Secret, so these are the keys that are looked for in one.
SECRET_KEYS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "HF_TOKEN",
    "PACKTRAIN_WEBHOOK",
    "MLFLOW_TRACKING_URI",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "WANDB_API_KEY",
    "WANDB_BASE_URL",
    "WANDB_ENTITY",
)


class Secret(Section):
    name: Name
    keys: Annotated[list[Variable], BeforeValidator(listed)] = []  # none: whichever of SECRET_KEYS it has


def _named(secrets: Any) -> list[Any]:
    return [{"name": secret} if isinstance(secret, str) else secret for secret in listed(secrets)]


class Cluster(Section):
    format_version: Literal["1"] = "1"
    namespace: Namespace | None = None
    image: Image = DEFAULT_IMAGE
    pull_secrets: Annotated[list[Name], BeforeValidator(listed)] = []
    service_account: Name | None = None
    env: dict[Variable, Text] = {}
    secrets: Annotated[list[Secret], BeforeValidator(_named)] = [Secret(name="packtrain")]
    retries: int = Field(default=10, ge=0, le=1000)
    deadline_hours: float = Field(default=144, ge=0.01, le=100_000)
    pull_minutes: float = Field(default=10, ge=0.5, le=1440)
    kfp_version: Annotated[str, shaped(r"v?2\.(1[5-9]|[2-9]\d)(\.\d+)?", "give 2.15 or later")] = "2.15"
    argo_artifacts: bool = False
    pools: Pools = Pools()
    steps: Steps = {}

    @field_validator("env")
    @classmethod
    def _hold_no_secret(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            by_name = re.search(r"(SECRET|TOKEN|PASSWORD|_PASS|_AUTH|_KEY|_KEY_ID|WEBHOOK)$", name.upper())
            if by_name or has_secret(value) or (name.upper().endswith("_PROXY") and "@" in value):
                raise ValueError(f"would put {name} in the compiled file: keep it in a Secret, named under `secrets`")
        return env

    @field_validator("env")
    @classmethod
    def _ask_for_a_known_sharding(cls, env: dict[str, str]) -> dict[str, str]:
        """Or the run would find out only when it has waited for its GPUs."""
        if (asked := env.get(SHARD_VARIABLE)) and asked not in SHARD_CHOICES:
            raise ValueError(f"sets {SHARD_VARIABLE} to `{asked}`: choose from {', '.join(SHARD_CHOICES)}")
        return env

    @field_validator("secrets")
    @classmethod
    def _give_each_variable_one_source(cls, secrets: list[Secret], info: ValidationInfo) -> list[Secret]:
        """A pod cannot look for one variable in two places: Argo's CRD refuses that, and KFP keeps only the last."""
        if len(bare := [secret.name for secret in secrets if not secret.keys]) > 1:
            raise ValueError(
                f"may have one Secret without `keys`: write the others as {{name: {bare[1]}, keys: [...]}}"
            )
        names = Counter([*info.data.get("env", ()), *(key for secret in secrets for key in secret.keys)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"gives {twice[0]}, which is set elsewhere too: keep one")
        return secrets

    @property
    def deadline_seconds(self) -> int:
        return round(self.deadline_hours * 3600)

    @property
    def pull_seconds(self) -> int:
        return round(self.pull_minutes * 60)

    def pool(self, name: str) -> Pool:
        if name not in Pools.model_fields:
            raise BadInput(f"There is no pool `{name}`: choose from {', '.join(Pools.model_fields)}.")
        pool: Pool = getattr(self.pools, name)
        return pool

    def pool_of(self, step: str) -> Pool:
        pool = self.pool(STEP_POOLS[step])
        return pool.changed_by(self.steps[step]) if step in self.steps else pool

    def kfp_is_at_least(self, minor: int) -> bool:
        return int(self.kfp_version.split(".")[1]) >= minor

    def pod_env(self) -> dict[str, str]:
        """Kubernetes expands `$(NAME)` in a value, and reads `$$` as one dollar."""
        given = {name: re.sub(r"\$(?=[$(])", "$$", value) for name, value in self.env.items()}
        return {SCRATCH_VARIABLE: SCRATCH} | given

    def secret_keys(self, secret: Secret) -> list[str]:
        taken = {*self.env, *(key for other in self.secrets for key in other.keys)}
        return secret.keys or [key for key in SECRET_KEYS if key not in taken]


def load_cluster(uri: str | Path | None) -> Cluster:
    if uri is None:
        return Cluster()
    file = Location.of(uri)
    if not file.is_file() or file.size() > MAX_YAML_BYTES:
        raise BadInput(f"There is no cluster file at {file}: give a YAML file of up to 1 MiB.")
    document = parse_yaml(file.read(), str(file), numbers_as_text=True) or {}
    if not isinstance(document, dict):
        raise BadInput(f"{file} is not a cluster file: write `key: value` lines.")
    return _validated(document, "The cluster file")


def parse_resources(text: str) -> Cluster:
    """Read the form's `resources`: the keys of `pools` and `steps` that it sets, and no others."""
    document: dict[str, Any] = {}
    for assignment in split_field("resources", text):
        if not (found := re.fullmatch(r"(pools|steps)\.([\w-]+)\.(\w+)=(.*)", assignment, re.DOTALL)):
            cure = "write pools.POOL.KEY=VALUE or steps.STEP.KEY=VALUE, as in pools.gpu.gpus=8"
            raise BadInput(f"`resources` cannot hold `{assignment}`: {cure}.")
        section, name, key, value = found.groups()
        document.setdefault(section, {}).setdefault(name, {})[key] = parse_yaml(value, f"`{key}`", numbers_as_text=True)
    return _validated(document, "`resources`")


def _validated(document: dict[str, Any], subject: str) -> Cluster:
    try:
        return Cluster.model_validate(document)
    except ValidationError as error:
        raise BadInput(explain(error, subject, known_keys())) from None


def known_keys() -> Iterator[str]:
    yield from Cluster.model_fields
    yield from (f"secrets.{key}" for key in Secret.model_fields)
    for pool in (*(f"pools.{name}" for name in Pools.model_fields), *(f"steps.{name}" for name in STEP_POOLS)):
        yield pool
        yield from (f"{pool}.{key}" for key in Pool.model_fields)
        yield from (f"{pool}.tolerations.{key}" for key in Toleration.model_fields)
