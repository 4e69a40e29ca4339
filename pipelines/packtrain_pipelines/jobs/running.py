"""A step that its pod has a Job do."""

import json
import os

from packtrain.errors import BadInput, Failure
from packtrain.steps.execution import StepResult, reuse
from packtrain.steps.plan import Plan
from packtrain.store.files import Location
from packtrain_pipelines.form import unshield
from packtrain_pipelines.jobs.api import Api
from packtrain_pipelines.jobs.following import Follower
from packtrain_pipelines.jobs.lifetime import delete_jobs_of_run, holding, parting
from packtrain_pipelines.jobs.objects import completed_job, job_name, run_label
from packtrain_pipelines.jobs.placement import JOB_VARIABLE, NAMESPACE_VARIABLE, POD_VARIABLE


def run_as_job(plan: Plan, step: str) -> StepResult:
    if POD_VARIABLE not in os.environ:
        raise BadInput(f"The step `{step}` has `nodes` or a `queue`, but is not in a pod: run it on a cluster.")
    api, own_name = Api.of(os.environ[NAMESPACE_VARIABLE]), os.environ[POD_VARIABLE]
    if found := reuse(plan, step):
        return found.model_copy(update={"reused": not _clear_away(api, job_name(plan, step))})
    if not (own_pod := api.get("pods", own_name)):
        raise Failure(f"The pod {own_name} has been deleted: run again.")
    wanted = completed_job(json.loads(unshield(os.environ[JOB_VARIABLE])), plan, step, own_pod)
    with holding(api, wanted, own_name) as job:
        failure = Follower(api, job).wait()
    if made := reuse(plan, step):  # whatever became of the Job after rank 0 had published
        return made.model_copy(update={"reused": False})
    raise failure or Failure(f"The Job of `{step}` ended, but the store has no artifact from it: run again.")


def delete_jobs(run_folder: Location) -> None:
    delete_jobs_of_run(Api.of(os.environ[NAMESPACE_VARIABLE]), run_label(run_folder))


def _clear_away(api: Api, name: str) -> bool:
    """Whether there was a Job, which then did the work between two attempts."""
    with parting(api) as brief:
        if job := brief.get("jobs", name):
            brief.delete("jobs", job)
            return True
    return False
