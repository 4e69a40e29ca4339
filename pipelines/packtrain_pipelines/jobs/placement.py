"""Where a step's own pod runs, and what it is told at compile time about the ranks that it is to start."""

import json
from typing import NamedTuple

from packtrain_pipelines.cluster import STEP_POOLS, Cluster, Pool
from packtrain_pipelines.form import shield
from packtrain_pipelines.jobs.objects import job_template

PROCESSES_VARIABLE, JOB_VARIABLE = "PACKTRAIN_PROCESSES", "PACKTRAIN_JOB"
POD_VARIABLE, NAMESPACE_VARIABLE = "PACKTRAIN_POD", "PACKTRAIN_NAMESPACE"
_OWN_FIELDS = {POD_VARIABLE: "metadata.name", NAMESPACE_VARIABLE: "metadata.namespace"}


class Placement(NamedTuple):
    pool: Pool
    env: dict[str, str] = {}
    own_fields: dict[str, str] = {}  # variables from the downward API


def step_placement(step: str, cluster: Cluster, pool: Pool | None = None) -> Placement:
    """`pool` takes the place of the step's own."""
    pool = pool or cluster.pool_of(step)
    if STEP_POOLS[step] == "cpu":
        return Placement(pool)
    if not pool.needs_job:
        return Placement(pool, {PROCESSES_VARIABLE: str(pool.processes)} if pool.processes > 1 else {})
    waiting = cluster.pools.cpu.small
    if not pool.image:  # the Job takes this pod's image, which then must not be the CPU pool's own
        waiting = waiting.model_copy(update={"image": None})
    job = shield(json.dumps(job_template(pool, cluster)), quotes_too=True)
    return Placement(waiting, {JOB_VARIABLE: job}, _OWN_FIELDS)


def exit_handler_placement(cluster: Cluster, pool: Pool) -> Placement:
    """It looks for Jobs only if there can be some, so that other runs need no right to."""
    has_jobs = any(cluster.pool_of(step).needs_job for step in STEP_POOLS)
    return Placement(pool, own_fields=_OWN_FIELDS if has_jobs else {})
