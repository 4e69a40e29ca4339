"""What a pod runs. KFP's components call these functions, and Argo's templates call them as `packtrain-step`."""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from packtrain import process
from packtrain.errors import BadInput, Failure, exit_status
from packtrain.progress import say
from packtrain.settings.recipe import NAME_PATTERN
from packtrain.steps.closing import close_run
from packtrain.steps.execution import REPORT_WITHOUT_SAMPLES, StepResult, execute, figures, reuse
from packtrain.steps.graph import PLAN, steps_of
from packtrain.steps.journal import Ending, Journal
from packtrain.steps.plan import Plan, new_run_name
from packtrain.steps.spread import Spread
from packtrain.steps.summary import SUMMARY_FILE, Summary, describe
from packtrain.store.files import Location
from packtrain.store.versions import REPORT
from packtrain_pipelines.form import Form, shield, unshield
from packtrain_pipelines.jobs.placement import JOB_VARIABLE, NAMESPACE_VARIABLE, PROCESSES_VARIABLE
from packtrain_pipelines.step_process import run_step

FINISH = "finish"  # the exit handler
PAUSE_SECONDS = 120
_REFUSAL_STANDS = timedelta(minutes=10)

Result = TypeVar("Result")


class Outputs(NamedTuple):
    uri: str = ""
    metrics: dict[str, int | float] = {}
    report: bytes = b"<p>This run evaluated nothing.</p>"

    def show(self, metrics: Any, report: Any = None) -> str:
        """Fill in KFP's artifacts, and give the URI."""
        for name, value in self.metrics.items():
            metrics.log_metric(name, value)
        if report:
            Path(report.path).write_bytes(self.report)
        return self.uri

    def save(self, folder: Path) -> None:
        """Write the files that Argo collects."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in {"uri": self.uri.encode(), "metrics": json.dumps(self.metrics).encode()}.items():
            (folder / name).write_bytes(content)
        (folder / REPORT).write_bytes(self.report)


def plan(given: dict[str, str], run: str = "", pipeline: str = "") -> str:
    """The plan's URI. The ready pipelines name themselves, and then get nothing if there is nothing to train."""
    with _as_a_process():
        form = Form.received(**given)
        store, run = _patiently(lambda: _store(form.store or "")), _run_name(run)
        journal = Journal(store / "runs" / run)
        _patiently(lambda: _noted(journal, PLAN, lambda: _plan(form, store, run, pipeline)))
        made = Plan.of_run(journal.run_folder)
        if pipeline and made.reusable().keys() >= made.fingerprints.keys() - {"promote"}:
            say("Nothing has changed, so no other step needs a pod.")
            for done in made.steps:
                _execute(made, done.name)
            return ""
        return shield(str(made.folder), quotes_too=True)  # Argo's condition pastes it between quotes


def step(name: str, plan_uri: str, under_kfp: bool = True) -> Outputs:
    with _as_a_process():
        made = Plan.of_run(Location.of(unshield(plan_uri)))
        if name not in made.fingerprints and name in (later.name for later in steps_of(made.recipe.pipeline)):
            say(f"{name}: not needed for this run")
            return Outputs()
        if under_kfp:
            _repeat_refusal(Journal(made.folder).ending(made.step(name).name))
        (made.folder / SUMMARY_FILE).remove()  # a failed run that is retried is in progress again, for `prune`
        result = _execute(made, name)
        outputs = Outputs(result.uri, figures(result.metrics))
        report = Location.of(result.uri) / (REPORT_WITHOUT_SAMPLES if made.recipe.private_samples else REPORT)
        return outputs._replace(report=report.read()) if report.is_file() else outputs


def node(name: str, plan_uri: str, spread: Spread) -> None:
    """One pod of a step's Job. The step's own pod keeps the journal."""
    with _as_a_process():
        run_step(name, unshield(plan_uri), *spread.flags)


def finish(store: str, run: str, recipe: str = "", name: str = "") -> None:
    """Write the summary and tell the webhook. A failure here is only told, so as not to hide how the run went."""
    with suppress(SystemExit), _as_a_process():
        form = Form.received(store=store, recipe=recipe, name=name)
        place, summary = None, Summary(run=_run_name(run))
        _delete_jobs(form.store or "", run)  # first, and without the store, which may be what is down
        try:
            place = _store(form.store or "")
            summary = Journal(place / "runs" / _run_name(run)).summarise()
        except (Failure, OSError) as error:
            place, summary.error = None, f"The store cannot say how the run went. {error}"
        known_as = close_run(summary, place, _name_on(form))
        say(summary.error or summary.outcome(known_as or ""))


def _delete_jobs(store: str, run: str) -> None:
    """A step's pod that was killed, as KFP's are when a run is terminated, could not delete its own."""
    if NAMESPACE_VARIABLE in os.environ:
        from packtrain_pipelines.jobs.running import delete_jobs  # with the kubernetes client, which takes a second

        with suppress(BadInput):  # then no step can have made one
            delete_jobs(Location.of(store) / "runs" / run)


def _name_on(form: Form) -> str | None:
    """For a run whose `plan` never got as far as saying."""
    with suppress(Failure, OSError):
        return form.name or form.load_recipe().name
    return None


def _plan(form: Form, store: Location, run: str, pipeline: str) -> StepResult:
    from packtrain.steps.planning import make_plan, save_plan  # with the readers, which other steps can skip

    recipe = form.load_recipe()
    if pipeline and recipe.pipeline != pipeline:
        raise BadInput(f"The recipe is for the {recipe.pipeline} pipeline, not {pipeline}: start that one instead.")
    made = make_plan(recipe, store, form.until or None, run)
    save_plan(made)
    return StepResult.of_plan(made)


def _repeat_refusal(last: Ending) -> None:
    """KFP retries at once whatever the exit status, and the work would only fail again. A person retries later."""
    if last.bad_input and datetime.now(UTC) - last.time < _REFUSAL_STANDS:
        raise BadInput(f"{last.error} (So the last attempt found. One made ten minutes after it looks again.)")


def _patiently(work: Callable[[], Result]) -> Result:
    """KFP does not retry a `plan` that fails, so in a pod it sits out a short outage itself."""
    for _ in range(3 if "KFP_POD_NAME" in os.environ else 0):
        try:
            return work()
        except BadInput:
            raise
        except Failure as failure:
            say(f"{failure} Trying again in {PAUSE_SECONDS} seconds.")
            time.sleep(PAUSE_SECONDS)
    return work()


def _execute(made: Plan, name: str) -> StepResult:
    return _noted(Journal(made.folder), name, lambda: _as_placed(made, name))


def _as_placed(made: Plan, name: str) -> StepResult:
    if JOB_VARIABLE in os.environ:
        from packtrain_pipelines.jobs.running import run_as_job

        return run_as_job(made, name)
    if processes := os.environ.get(PROCESSES_VARIABLE):
        return reuse(made, name) or run_step(name, str(made.folder), *Spread(int(processes)).flags)
    return execute(made, name)


def _noted(journal: Journal, name: str, work: Callable[[], StepResult]) -> StepResult:
    started = time.monotonic()
    try:
        result = work()
    except (Failure, OSError) as error:
        with suppress(Failure, OSError):  # the store itself may be the cause
            journal.note(name, error)
        raise
    result.seconds = round(time.monotonic() - started, 2)
    journal.note(name, result)
    say(f"{name}: {describe(result)}\n  {result.uri}")
    return result


def _store(uri: str) -> Location:
    store = Location.of(uri)
    in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if not uri or (in_a_pod and store.is_local and not (uri.startswith("/") and store.is_folder())):
        raise BadInput(f"The store `{uri}` would be lost with this pod: give a URI, as in s3://bucket/packtrain.")
    if not store.is_local:
        store.is_folder()  # finds a missing bucket, which some servers would make at the first write
    return store


def _run_name(run: str) -> str:
    if run and not re.fullmatch(NAME_PATTERN, run):
        raise BadInput(f"A run cannot be named `{run}`: use letters, digits, dots, dashes and underscores.")
    return run or new_run_name()


@contextmanager
def _as_a_process() -> Iterator[None]:
    process.quiet_libraries()
    process.forbid_downloaded_code()
    process.tune_memory()
    process.fit_threads_to_cpu_limit()
    process.unwind_on_sigterm()
    try:
        process.use_scratch_volume()
        yield
    except (Failure, OSError) as error:
        say(f"Error: {error}")
        sys.exit(exit_status(error))


def main() -> None:
    parser = argparse.ArgumentParser(prog="packtrain-step", description="Run one step in a pod. Internal to packtrain.")
    parser.add_argument("step")
    for key in (*(field.name for field in fields(Form)), "pipeline", "run", "plan", "leader"):
        parser.add_argument(f"--{key}", default="")
    for key in ("processes", "nodes", "node"):
        parser.add_argument(f"--{key}", type=int, help="for a pod of a step's Job")
    parser.add_argument("--outputs", type=Path, default=Path(), help="the folder for the platform to collect")
    given = parser.parse_args()
    if given.step == FINISH:
        finish(given.store, given.run, given.recipe, given.name)
    elif given.step == PLAN:
        form = {field.name: getattr(given, field.name) for field in fields(Form)}
        Outputs(plan(form, given.run, given.pipeline)).save(given.outputs)
    elif given.nodes:
        node(given.step, given.plan, Spread(given.processes, given.nodes, given.node, given.leader))
    else:
        step(given.step, given.plan, under_kfp=False).save(given.outputs)
