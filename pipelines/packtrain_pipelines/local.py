"""The local back end: the graph's steps one after another, each in its own process, as on a cluster."""

import json
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Literal

from packtrain.errors import BadInput, Failure
from packtrain.progress import say
from packtrain.settings.loading import dump_recipe
from packtrain.settings.recipe import Recipe
from packtrain.steps.execution import REPORT, StepResult
from packtrain.steps.graph import PLAN, steps_of
from packtrain.store.documents import Document
from packtrain.store.files import Location


class Summary(Document):
    run: str | None = None
    status: Literal["succeeded", "failed"] = "failed"
    report: str | None = None
    error: str | None = None
    steps: dict[str, StepResult] = {}


class _StepFailed(Failure):
    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def run_locally(recipe: Recipe, store: Location, until: str | None) -> tuple[Summary, int]:
    """Returns what happened, and the exit status. A failure has been told on stderr."""
    summary, steps = Summary(), steps_of(recipe.pipeline, until)
    folder: Location | None = None
    try:
        summary.steps[PLAN] = _plan(recipe, store, until)
        folder = Location.of(summary.steps[PLAN].uri)
        summary.run = folder.name
        for number, step in enumerate(steps, 2):
            say(f"[{number}/{len(steps) + 1}] {step.name}")
            summary.steps[step.name] = result = _run_step(step.name, str(folder))
            say(f"  {_describe(result)}")
        summary.status = "succeeded"
        return summary, 0
    except _StepFailed as error:
        summary.error = str(error)
        return summary, error.exit_status
    finally:
        if folder:
            summary.report = str(folder / REPORT) if (folder / REPORT).is_file() else None
            (folder / "summary.json").write(summary.encode())


def _plan(recipe: Recipe, store: Location, until: str | None) -> StepResult:
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        file = Path(scratch) / "recipe.yaml"
        file.write_bytes(dump_recipe(recipe))
        result = _run_step(PLAN, str(file), f"--store={store}", *([f"--until={until}"] if until else []))
    say(f"[1/{len(steps_of(recipe.pipeline, until)) + 1}] {PLAN}\n  {result.uri}")
    return result


def _run_step(name: str, *arguments: str) -> StepResult:
    started = time.monotonic()
    # -P keeps the working directory off the import path, where a user's file could shadow a library.
    command = [sys.executable, "-P", "-m", "packtrain.steps", name, *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate()
        finally:
            process.terminate()  # if this process is being stopped, the step must not train on without it
    reply = json.loads(output.splitlines()[-1]) if output.endswith("}\n") else {}
    if process.returncode == 0:
        return StepResult(**reply | {"seconds": round(time.monotonic() - started, 2)})
    if "error" not in reply:
        how = f"ended with status {process.returncode}"
        if process.returncode < 0:
            how = f"was killed by signal {-process.returncode}, as happens when memory runs out"
        reply["error"] = f"The step `{name}` {how}. The steps before it are stored, and will be reused."
        say(f"Error: {reply['error']}")
    raise _StepFailed(reply["error"], 2 if process.returncode == BadInput.exit_status else 1)


def _describe(result: StepResult) -> str:
    figures = [
        f"{name} {value:,}" if isinstance(value, int) else f"{name} {value:.4g}"
        for name, value in result.metrics.items()
        if type(value) in (int, float)
    ]
    took = "reused" if result.reused else f"done in {timedelta(seconds=round(result.seconds))}"
    return f"{took}: {', '.join(figures)}" if figures else took
