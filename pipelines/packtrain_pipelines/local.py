"""The local back end: the graph's steps one after another, each in its own process, as on a cluster."""

import json
import signal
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
from packtrain.steps.execution import REPORT, StepResult, reuse
from packtrain.steps.graph import PLAN, steps_of
from packtrain.steps.plan import Plan
from packtrain.store.documents import Document
from packtrain.store.files import Location


class Summary(Document):
    run: str | None = None
    status: Literal["succeeded", "failed"] = "failed"
    report: str | None = None
    error: str | None = None
    steps: dict[str, StepResult] = {}


def run_locally(recipe: Recipe, store: Location, until: str | None, summary: Summary) -> None:
    """Fills in `summary` as it goes, so that after a failure it tells how far the run came."""
    total = 1 + len(steps_of(recipe.pipeline, until))
    say(f"[1/{total}] {PLAN}")
    summary.steps[PLAN] = _plan(recipe, store, until)
    plan = Plan.of_run(Location.of(summary.steps[PLAN].uri))
    summary.run = plan.run
    try:
        for number, step in enumerate(plan.steps, 2):
            say(f"[{number}/{total}] {step.name}")
            summary.steps[step.name] = reuse(plan, step.name) or _run_step(step.name, str(plan.folder))
            say(f"  {_describe(summary.steps[step.name])}")
        summary.status = "succeeded"
    except (Failure, OSError) as error:
        summary.error = str(error)
        raise
    finally:
        summary.report = str(plan.folder / REPORT) if (plan.folder / REPORT).is_file() else None
        (plan.folder / "summary.json").write(summary.encode())


def _plan(recipe: Recipe, store: Location, until: str | None) -> StepResult:
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        file = Path(scratch) / "recipe.yaml"
        file.write_bytes(dump_recipe(recipe))
        return _run_step(PLAN, str(file), f"--store={store}", *([f"--until={until}"] if until else []))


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
    if "error" in reply:
        raise (BadInput if process.returncode == BadInput.exit_status else Failure)(reply["error"])
    how = f"ended with status {process.returncode}"
    if process.returncode == -signal.SIGKILL:
        how = "was killed, as happens when memory runs out"
    raise Failure(f"The step `{name}` {how}; the steps before it are stored, and will be reused.")


def _describe(result: StepResult) -> str:
    figures = [
        f"{name} {value:,}" if isinstance(value, int) else f"{name} {value:.4g}"
        for name, value in result.metrics.items()
        if type(value) in (int, float)
    ]
    took = "reused" if result.reused else f"done in {timedelta(seconds=round(result.seconds))}"
    return f"{took}: {', '.join(figures)}" if figures else took
