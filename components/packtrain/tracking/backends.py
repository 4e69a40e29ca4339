"""accelerate's three trackers, and what each needs to resume a run, mark it failed and send no more than told."""

import hashlib
import math
import os
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packtrain.errors import BadInput
from packtrain.store.location import Location
from packtrain.tracking.spool import Entry, Heading


def prepare_libraries() -> None:
    """For the whole process, before any of them is imported."""
    os.environ.update(
        CUDA_VISIBLE_DEVICES="",  # accelerate imports torch
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_ASYNC_LOGGING="false",  # it would hide a failure, and so lose the entry
        MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING="false",
        WANDB_ERROR_REPORTING="false",
    )
    # MLflow's own retries take minutes. The courier tries again anyway.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    for name in ("MLFLOW_RUN_ID", "WANDB_SERVICE", "WORLD_SIZE"):  # they belong to whatever started packtrain
        os.environ.pop(name, None)


def _accelerate_trackers() -> Any:
    from accelerate import PartialState, tracking

    PartialState(cpu=True)  # the trackers' logger refuses to work without one
    return tracking


class Destination(ABC):
    """Making one talks to no server. Any method that raises is called again later."""

    advice: str  # for the warning

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def log(self, entry: Entry) -> None: ...

    def refresh(self) -> None:  # noqa: B027
        """Called every second or so while the step runs."""

    @abstractmethod
    def finish(self, succeeded: bool) -> None: ...


class TensorBoard(Destination):
    """Writes event files locally and copies them whole, since an object store cannot append."""

    advice = "check the store and the scratch disk"

    def __init__(self, heading: Heading, folder: Path) -> None:
        self._heading, self._events = heading, folder / "events"
        self._target = Location.of(heading.tensorboard)
        self._copied_sizes: dict[Path, int] = {}
        self._next_copy = -math.inf
        # Without the suffix, a file's name tells attempts apart only by host and second.
        self._tracker = _accelerate_trackers().TensorBoardTracker(
            self._events.name, folder, filename_suffix=f".{uuid.uuid4().hex[:8]}"
        )

    def start(self) -> None:
        self._tracker.start()
        self._tracker.store_init_configuration(self._heading.settings)

    def log(self, entry: Entry) -> None:
        self._tracker.log(entry.numbers, step=entry.step, walltime=entry.time)

    def refresh(self) -> None:
        if time.monotonic() >= self._next_copy:
            self._tracker.writer.flush()
            self._copy()
            self._next_copy = time.monotonic() + self._heading.seconds_between_tries

    def finish(self, succeeded: bool) -> None:
        self._tracker.finish()
        self._copy()

    def _copy(self) -> None:
        for file in filter(Path.is_file, self._events.rglob("*")):
            size = file.stat().st_size
            if size != self._copied_sizes.get(file, 0):
                (self._target / file.relative_to(self._events).as_posix()).upload(file)
                self._copied_sizes[file] = size


class MLflow(Destination):
    advice = "check MLFLOW_TRACKING_URI, its login, and that its server is up"

    def __init__(self, heading: Heading, folder: Path) -> None:
        if not os.environ.get("MLFLOW_TRACKING_URI"):  # MLflow would make a database in the working folder
            raise BadInput("set MLFLOW_TRACKING_URI")
        import mlflow

        self._mlflow, self._heading = mlflow, heading
        self._tracker = _accelerate_trackers().MLflowTracker(heading.model, run_name=heading.title)

    def start(self) -> None:
        run = self._find_or_create_run()
        self._tracker.run_id = run.info.run_id
        if not self._mlflow.active_run():
            self._tracker.start()
        # MLflow refuses to change a parameter.
        new = {key: value for key, value in self._heading.settings.items() if key not in run.data.params}
        self._tracker.store_init_configuration(new)

    def log(self, entry: Entry) -> None:
        # A name that MLflow refuses would hold up every entry after it.
        numbers = {re.sub(r"[^\w./ -]", "_", name): value for name, value in entry.numbers.items()}
        self._tracker.log(numbers, step=entry.step, timestamp=int(entry.time * 1000))

    def finish(self, succeeded: bool) -> None:
        if succeeded:
            self._tracker.finish()
        else:
            self._mlflow.end_run("FAILED")

    def _find_or_create_run(self) -> Any:
        """MLflow chooses ids itself, so an earlier attempt is found by a tag.

        A run that accelerate created would also be tagged with the user, the program's path and its git commit.
        """
        client, heading = self._mlflow.MlflowClient(), self._heading
        name = self._tracker.experiment_name
        experiment = client.get_experiment_by_name(name)
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(name)
        if found := client.search_runs([experiment_id], f"tags.`packtrain.id` = '{_run_id(heading)}'", max_results=1):
            return found[0]
        tags = {"packtrain.id": _run_id(heading), "packtrain.run": heading.run, "packtrain.step": heading.step}
        return client.create_run(experiment_id, tags=tags, run_name=heading.title)


class WeightsAndBiases(Destination):
    advice = "check WANDB_API_KEY, WANDB_BASE_URL, and that its server is up"

    _AXIS = "optimizer_step"  # W&B drops an entry whose own step number is not new, as a resumed step's may be
    _PRIVATE: dict[str, Any] = {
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

    def __init__(self, heading: Heading, folder: Path) -> None:
        import wandb

        self._wandb, self._heading = wandb, heading
        # An offline run is nowhere but in its folder, which must then outlive the step's scratch.
        offline = os.environ.get("WANDB_MODE") in ("offline", "dryrun")
        self._tracker = _accelerate_trackers().WandBTracker(
            os.environ.get("WANDB_PROJECT") or heading.model,
            id=_run_id(heading),
            resume="allow",
            name=heading.title,
            group=heading.run,
            job_type=heading.step,
            dir=os.environ.get("WANDB_DIR") or (Path.cwd() if offline else folder),
            settings=wandb.Settings(**self._PRIVATE),
        )

    def start(self) -> None:
        try:
            self._tracker.start()  # it cannot prompt, having no terminal
        except self._wandb.errors.UsageError as error:
            if "No API key" in str(error):
                raise BadInput("set WANDB_API_KEY, or WANDB_MODE=offline") from None
            raise
        self._tracker.store_init_configuration(self._heading.settings)
        self._tracker.run.define_metric("*", step_metric=self._AXIS)

    def log(self, entry: Entry) -> None:
        self._tracker.log({**entry.numbers, self._AXIS: entry.step})

    def finish(self, succeeded: bool) -> None:
        self._tracker.run.finish(exit_code=0 if succeeded else 1)
        self._wandb.teardown()  # waits for W&B's own process, which may still be writing


def _run_id(heading: Heading) -> str:
    return hashlib.sha256(f"{heading.model}/{heading.title}".encode()).hexdigest()[:16]


DESTINATIONS: dict[str, Callable[[Heading, Path], Destination]] = {
    "tensorboard": TensorBoard,
    "mlflow": MLflow,
    "wandb": WeightsAndBiases,
}
