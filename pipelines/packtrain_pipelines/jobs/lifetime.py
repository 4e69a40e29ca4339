"""Who makes a step's Job, who takes it over, and who deletes it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from packtrain.errors import Failure
from packtrain.progress import say, waiting
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import PAUSE_SECONDS, Api, Unreachable
from packtrain_pipelines.jobs.follow import LAST_WORDS_SECONDS
from packtrain_pipelines.jobs.job_spec import RUN_LABEL, failure_of, service_of
from packtrain_pipelines.jobs.pods import Node

_VACATING_SECONDS = 300
_PARTING_SECONDS = 10  # for each of a few requests, within a pod's grace period


@contextmanager
def holding(api: Api, wanted: Object, run_goes_on: Callable[[Api], bool]) -> Iterator[Object]:
    """The running Job. It is deleted afterwards, unless a retry of the step can take it over."""
    job, keep = None, False
    try:
        job = _adopt_or_create(api, wanted)
        if service := service_of(job):
            api.create("services", service)  # also for an adopted Job, whose maker may not have come so far
        yield job
    except Unreachable:
        keep = True
        raise
    except SystemExit:  # SIGTERM
        keep = True  # in doubt, leave it to the exit handler
        with parting(api) as brief:
            keep = run_goes_on(brief)
            job = job or brief.get("jobs", wanted["metadata"]["name"])  # if the signal came as it was being made
        raise
    finally:
        if job and keep:
            say(f"The Job {job['metadata']['name']} is left running, for the step's next attempt.")
        elif job:
            with parting(api) as brief:
                brief.delete("jobs", job)


@contextmanager
def parting(api: Api) -> Iterator[Api]:
    """For cleaning up, whose failure must not hide how the step went."""
    try:
        yield replace(api, patience=_PARTING_SECONDS)
    except Failure as failure:
        say(f"Warning: a Job may be left. {failure}")


def delete_jobs_of_run(api: Api, label: str) -> None:
    with parting(api) as brief:
        for job in brief.list("jobs", labelSelector=f"{RUN_LABEL}={label}")["items"]:
            brief.delete("jobs", job)
            say(f"Deleted the Job {job['metadata']['name']}.")


def _adopt_or_create(api: Api, wanted: Object) -> Object:
    """Of two pods that race, one creates it and the other adopts it."""
    name, deadline = wanted["metadata"]["name"], time.monotonic() + _VACATING_SECONDS
    while time.monotonic() < deadline:
        found = api.get("jobs", name)
        if found is None:
            with waiting("the pods of the last attempt to stop"):
                _await_last_checkpoint(api, name)
            if created := api.create("jobs", wanted):
                say(f"Created the Job {name}.")
                return created
        elif "deletionTimestamp" in found["metadata"]:
            say(f"Waiting for the last Job {name} to be deleted.")
        elif failure_of(found):
            say(f"Replacing the Job {name}, which has failed.")
            api.delete("jobs", found)
        else:
            say(f"Adopted the Job {name}.")
            return found
        time.sleep(PAUSE_SECONDS)
    raise Failure(f"The last Job {name} is still being deleted: see what its finalizers wait for, and run again.")


def _await_last_checkpoint(api: Api, name: str) -> None:
    """The pods of the Job before may be saving one still, and its steps would be trained twice."""
    deadline = time.monotonic() + LAST_WORDS_SECONDS
    while time.monotonic() < deadline:
        pods = api.list("pods", labelSelector=f"job-name={name}")["items"]
        if not any(Node(pod).state("running") is not None for pod in pods):
            return
        time.sleep(PAUSE_SECONDS)
