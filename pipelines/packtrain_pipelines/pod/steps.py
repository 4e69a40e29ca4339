"""The pod that the platform starts for a step: it has the work done, keeps the journal, and gives the outputs."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from packtrain.errors import Failure, as_failure
from packtrain.plan.graph import PLAN, steps_of
from packtrain.plan.schema import Plan
from packtrain.progress import say
from packtrain.runtime.execute import StepResult
from packtrain.runtime.run_status import RunStatus
from packtrain.runtime.summary import describe
from packtrain.store.location import Location
from packtrain_pipelines.pod.environment import as_a_pod, checked_store, in_cluster, run_name
from packtrain_pipelines.pod.exit_handler import close
from packtrain_pipelines.pod.kfp_run import use_account
from packtrain_pipelines.pod.outputs import Outputs
from packtrain_pipelines.pod.runners import InPlace, runner
from packtrain_pipelines.submission.parameters import Form, shield, unshield

Result = TypeVar("Result")


def check_image(service_account: str = "") -> None:
    """That this runs at all is the check: its pod has a short deadline, which a step's cannot have."""
    with as_a_pod():
        if service_account and (cluster := in_cluster()):
            use_account(cluster, service_account)
        say("The image has started.")


def plan(given: dict[str, str], run: str = "", pipeline: str = "", skip_unchanged: bool = True) -> str:
    """Give the plan's URI. One who names the pipeline gets nothing instead, if there is nothing to train."""
    with as_a_pod():
        form, doer = Form.received(**given), runner()
        made = _plan(doer, form, run_name(run or doer.default_run(form)), pipeline)
        if pipeline and skip_unchanged and made.reusable().keys() >= made.fingerprints.keys() - {"promote"}:
            say("Nothing has changed, so no other step needs a pod.")
            for done in made.steps:
                _step(doer, made.folder, done.name)
            return ""
        return shield(str(made.folder), quotes_too=True)  # Argo's condition pastes it between quotes


def step(name: str, plan_uri: str) -> Outputs:
    with as_a_pod():
        return _step(runner(), Location.of(unshield(plan_uri)), name)


def _plan(doer: InPlace, form: Form, run: str, pipeline: str) -> Plan:
    sent, started = form.to_send(), time.monotonic()

    def begin() -> Location:
        doer.begin([*(f"--{key}={sent[key]}" for key in ("store", "recipe", "name")), f"--run={run}"])
        return checked_store(form.store or "") / "runs" / run

    journal = RunStatus(doer.retrying(begin, lambda _state: None))

    def attempt() -> Plan:
        doer.begin()
        journal.reopen()
        form.refuse_secrets()  # before it is written into a Job
        doer.plan(form, journal.run_folder, pipeline)
        made = Plan.of_run(journal.run_folder)
        _note(journal, PLAN, StepResult.of_plan(made), started)
        return made

    return _journaled(doer, journal, PLAN, attempt, form)


def _step(doer: InPlace, run_folder: Location, name: str) -> Outputs:
    journal, started = RunStatus(run_folder), time.monotonic()

    def attempt() -> Outputs:
        doer.begin()
        made = Plan.of_run(run_folder)
        if name not in made.fingerprints and name in (later.name for later in steps_of(made.recipe.pipeline)):
            say(f"{name}: not needed for this run")
            return Outputs()
        journal.reopen()
        result = doer.step(made, name)
        _note(journal, name, result, started)
        return Outputs.of(result, made)

    return _journaled(doer, journal, name, attempt, Form(store=str(run_folder.parent.parent)))


def _journaled(doer: InPlace, journal: RunStatus, name: str, attempt: Callable[[], Result], form: Form) -> Result:
    try:
        return doer.retrying(attempt, lambda state: journal.note_progress(name, state))
    except (Failure, OSError) as error:
        with suppress(Failure, OSError):  # the store itself may be the cause
            journal.note(name, as_failure(error))
        raise
    except SystemExit:  # SIGTERM
        if doer.must_close_the_run():
            close(form, journal.run_folder.name)
        raise


def _note(journal: RunStatus, name: str, result: StepResult, started: float) -> None:
    result.seconds = round(time.monotonic() - started, 2)
    journal.note(name, result)
    say(f"{name}: {describe(result)}\n  {result.uri}")
