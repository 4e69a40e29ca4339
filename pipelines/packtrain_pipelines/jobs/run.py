"""A step's pod on a cluster: it has a Job do the work, and sees that the platform will retry it and clean up."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from packtrain.errors import BadInput, Failure
from packtrain.runtime.run_status import RunStatus
from packtrain.store.location import Location
from packtrain_pipelines.argo.status import Workflow
from packtrain_pipelines.cluster import Pool
from packtrain_pipelines.cluster.pod_spec import Object
from packtrain_pipelines.jobs.api import Api
from packtrain_pipelines.jobs.follow import CannotStart, Follower
from packtrain_pipelines.jobs.job_spec import Work, job_for, run_label
from packtrain_pipelines.jobs.lifetime import delete_jobs_of_run, holding, parting
from packtrain_pipelines.jobs.own_pod import OwnPod
from packtrain_pipelines.jobs.placement import NAMESPACE_VARIABLE, POD_VARIABLE


@dataclass(frozen=True)
class InClusterClient:
    api: Api
    pod_name: str

    @classmethod
    def of_this_pod(cls) -> Self:
        return cls(Api.of(os.environ[NAMESPACE_VARIABLE]), os.environ[POD_VARIABLE])

    @cached_property
    def own_pod(self) -> OwnPod:
        if not (manifest := self.api.get("pods", self.pod_name)):
            raise Failure(f"The pod {self.pod_name} has been deleted.")
        return OwnPod(manifest)

    def workflow(self, api: Api | None = None) -> Workflow | None:
        owner = self.own_pod.owner
        found = (api or self.api).get("workflows", owner["name"]) if owner["kind"] == "Workflow" else None
        return Workflow(found) if found else None

    def change_workflow(self, changes_to: Callable[[Workflow], Object]) -> None:
        """Patch the spec as it is now, so as never to undo a Terminate or another step's change."""
        while (workflow := self.workflow()) and (changes := changes_to(workflow)):
            if self.api.patch("workflows", workflow.manifest, {"spec": changes}):
                return

    def run_job(self, work: Work, pool: Pool, deadline_seconds: int) -> Failure | None:
        """Make one attempt, and give the reason if the Job did not complete."""
        wanted, journal = job_for(work, pool, self.own_pod, deadline_seconds), RunStatus(work.run_folder)
        try:
            with holding(self.api, wanted, self._run_goes_on) as job:
                return Follower(self.api, job, lambda state: journal.note_progress(work.step, state)).wait()
        except CannotStart as stuck:
            if "ImagePull" in str(stuck) and not pool.image:  # this pod runs that image, so the registry is down
                return stuck
            return BadInput(f"{stuck} Mend that, and run again.")

    def clear_away(self, work: Work) -> bool:
        """Whether there was a Job, which then did the work between two attempts."""
        with parting(self.api) as brief:
            if job := brief.get("jobs", work.job_name):
                brief.delete("jobs", job)
                return True
        return False

    def delete_jobs(self, run_folder: Location) -> None:
        delete_jobs_of_run(self.api, run_label(run_folder))

    def is_terminated(self) -> bool:
        """Tell whether `argo terminate` is ending the run."""
        with parting(self.api) as brief:
            workflow = self.workflow(brief)
            return bool(workflow and workflow.skips_exit_handler)
        return False

    def _run_goes_on(self, api: Api) -> bool:
        """On SIGTERM: tell this pod's preemption from the end of its run."""
        workflow = self.workflow(api)
        return bool(workflow and not workflow.is_stopping)
