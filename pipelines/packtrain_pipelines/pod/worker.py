"""A pod of a step's Job, which does the work. The step's own pod keeps the journal."""

from packtrain.errors import BadInput
from packtrain.runtime.spawn import run_step
from packtrain.runtime.topology import Topology
from packtrain.store.location import Location
from packtrain_pipelines.cluster import STEP_POOLS
from packtrain_pipelines.submission.parameters import RunParameters, refuse_signed


def write_plan(params: RunParameters, run: str, pipeline: str) -> None:
    from packtrain.plan.build import make_plan, save_plan  # with the readers, which other steps can skip

    recipe = params.load_recipe()
    if pipeline and recipe.pipeline != pipeline:
        raise BadInput(f"The recipe is for the {recipe.pipeline} pipeline, not {pipeline}: start that one instead.")
    for source in recipe.data:
        refuse_signed(source.uri)
    save_plan(make_plan(recipe, Location.of(params.store or ""), params.until or None, run))


def work_on(step: str, run_folder: str, gpus: int, nodes: int, node: int, leader: str) -> None:
    """Run a step after `plan`, with a rank for each GPU. A step of the CPU pool has no use for one."""
    used = gpus if STEP_POOLS[step] == "gpu" else 0
    run_step(step, run_folder, f"--gpus={used}", *Topology(max(used, 1), nodes, node, leader).flags)
