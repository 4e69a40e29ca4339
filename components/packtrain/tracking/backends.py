"""TensorBoard, MLflow and W&B through their own SDKs. Each resumes a retried step's run, and sends only what is logged.

An SDK is imported only when its tracker is made, since MLflow and W&B are optional extras.
"""

import hashlib
import json
import os
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from packtrain.errors import BadInput
from packtrain.store.location import Location
from packtrain.tracking.spool import LogEntry, RunInfo


class Tracker(ABC):
    """The constructor imports the SDK and contacts no server. Any other method that raises is retried."""

    advice: str  # for the warning

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def log(self, entry: LogEntry) -> None: ...

    def sync(self) -> None:  # noqa: B027
        """Upload what `log` has buffered. It is called periodically while the step runs."""

    @abstractmethod
    def finish(self, succeeded: bool) -> None: ...


class TensorBoardTracker(Tracker):
    """Writes event files locally and uploads each again when it grows, since an object store cannot append."""

    advice = "check the store and the scratch disk"

    def __init__(self, info: RunInfo, folder: Path) -> None:
        import tensorboardX  # type: ignore[import-untyped]

        self._sdk = tensorboardX
        self._info = info
        self._logdir = folder / "events"
        self._target = Location.of(info.tensorboard_uri)
        self._uploaded_sizes: dict[Path, int] = {}

    def start(self) -> None:
        attempt = uuid.uuid4().hex[:8]  # a default file name tells attempts apart only by host and second
        self._writer = self._sdk.SummaryWriter(str(self._logdir), filename_suffix=f".{attempt}")
        self._writer.add_hparams(self._info.hparams, {}, name=attempt)
        (self._logdir / attempt / "hparams.yml").write_text(yaml.safe_dump(self._info.hparams))

    def log(self, entry: LogEntry) -> None:
        for name, value in entry.metrics.items():
            self._writer.add_scalar(name, value, entry.step, walltime=entry.time)

    def sync(self) -> None:
        self._writer.flush()
        for file in filter(Path.is_file, self._logdir.rglob("*")):
            if (size := file.stat().st_size) != self._uploaded_sizes.get(file, 0):
                (self._target / file.relative_to(self._logdir).as_posix()).upload(file)
                self._uploaded_sizes[file] = size

    def finish(self, succeeded: bool) -> None:
        self._writer.close()
        self.sync()


class MLflowTracker(Tracker):
    """Uses `MlflowClient`, since `mlflow.start_run` would also send the user, the program's path and its git commit."""

    advice = "check MLFLOW_TRACKING_URI, its login, and that its server is up"

    def __init__(self, info: RunInfo, folder: Path) -> None:
        if not os.environ.get("MLFLOW_TRACKING_URI"):  # MLflow would make a database in the working folder
            raise BadInput("set MLFLOW_TRACKING_URI")
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ["MLFLOW_ENABLE_ASYNC_LOGGING"] = "false"  # it would hide a failure, and so lose the entry
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # its own take minutes, and the uploader retries
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        import mlflow

        self._sdk: Any = mlflow
        self._info = info

    def start(self) -> None:
        self._client = self._sdk.MlflowClient()
        run = self._find_or_create_run()
        self._run_id = run.info.run_id
        self._client.update_run(self._run_id, status="RUNNING")
        params = [  # MLflow refuses to change a parameter, or to take a very long one
            self._sdk.entities.Param(key, str(value))
            for key, value in self._info.hparams.items()
            if key not in run.data.params and len(str(value)) <= self._sdk.utils.validation.MAX_PARAM_VAL_LENGTH
        ]
        self._client.log_batch(self._run_id, params=params)

    def log(self, entry: LogEntry) -> None:
        metrics = [  # a name that MLflow refuses would block every later entry
            self._sdk.entities.Metric(re.sub(r"[^\w./ -]", "_", name), value, int(entry.time * 1000), entry.step)
            for name, value in entry.metrics.items()
        ]
        self._client.log_batch(self._run_id, metrics=metrics)

    def finish(self, succeeded: bool) -> None:
        self._client.set_terminated(self._run_id, "FINISHED" if succeeded else "FAILED")

    def _find_or_create_run(self) -> Any:
        """Find an earlier attempt's run by a tag, since MLflow chooses run ids itself."""
        info = self._info
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or info.project
        experiment = self._client.get_experiment_by_name(name)
        experiment_id = experiment.experiment_id if experiment else self._client.create_experiment(name)
        if found := self._client.search_runs([experiment_id], f"tags.`packtrain.id` = '{_stable_id(info)}'"):
            return found[0]
        tags = json.loads(os.environ.get("MLFLOW_TAGS") or "{}")
        tags |= {"packtrain.id": _stable_id(info), "packtrain.run": info.run, "packtrain.step": info.step}
        return self._client.create_run(experiment_id, tags=tags, run_name=info.name)


class WandbTracker(Tracker):
    advice = "check WANDB_API_KEY, WANDB_BASE_URL, and that its server is up"

    _X_AXIS = "optimizer_step"  # W&B drops an entry whose own step number is not new, as a resumed step's may be
    _PRIVACY: dict[str, Any] = {
        "console": "off",
        "disable_code": True,
        "disable_git": True,
        "save_code": False,
        "host": "packtrain",
        "program": "packtrain",
        "sagemaker_disable": True,
        "x_disable_machine_info": True,
        "x_disable_meta": True,
        "x_disable_stats": True,
        "x_save_requirements": False,
    }

    def __init__(self, info: RunInfo, folder: Path) -> None:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        os.environ.pop("WANDB_SERVICE", None)  # it belongs to whatever started packtrain
        import wandb

        self._sdk: Any = wandb
        self._info = info
        # An offline run exists only in its folder, which must then outlive the step's scratch.
        offline = os.environ.get("WANDB_MODE") in ("offline", "dryrun")
        self._folder = os.environ.get("WANDB_DIR") or (Path.cwd() if offline else folder)

    def start(self) -> None:
        try:
            self._run = self._sdk.init(
                project=os.environ.get("WANDB_PROJECT") or self._info.project,
                id=_stable_id(self._info),
                resume="allow",
                name=self._info.name,
                group=self._info.run,
                job_type=self._info.step,
                dir=self._folder,
                settings=self._sdk.Settings(**self._PRIVACY),
            )
        except self._sdk.errors.UsageError as error:
            if isinstance(error.__context__, self._sdk.errors.term.NotATerminalError):  # it tried to prompt for a key
                raise BadInput("set WANDB_API_KEY, or WANDB_MODE=offline") from None
            raise
        self._run.config.update(self._info.hparams, allow_val_change=True)
        self._run.define_metric("*", step_metric=self._X_AXIS)

    def log(self, entry: LogEntry) -> None:
        self._run.log({**entry.metrics, self._X_AXIS: entry.step})

    def finish(self, succeeded: bool) -> None:
        self._run.finish(exit_code=0 if succeeded else 1)
        self._sdk.teardown()  # waits for W&B's own process, which may still be writing


def _stable_id(info: RunInfo) -> str:
    return hashlib.sha256(f"{info.project}/{info.name}".encode()).hexdigest()[:16]


TRACKERS: dict[str, Callable[[RunInfo, Path], Tracker]] = {
    "tensorboard": TensorBoardTracker,
    "mlflow": MLflowTracker,
    "wandb": WandbTracker,
}
