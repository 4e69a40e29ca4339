"""What the local runner starts for each step.

Its stdout is one JSON object: the step's result, or `{"error": ...}` for the caller to tell.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from dataclasses import fields

from packtrain import process
from packtrain.config.loading import parse_recipe
from packtrain.errors import Failure, as_failure
from packtrain.plan.graph import PLAN
from packtrain.plan.schema import Plan
from packtrain.runtime.execute import StepResult, execute
from packtrain.runtime.spawn import Topology
from packtrain.store.documents import Damaged
from packtrain.store.location import DEFAULT_STORE, Location


def main() -> None:
    arguments = _parse_arguments()
    process.init_step_process()
    try:
        with redirect_stdout(sys.stderr):
            result = _run(arguments)
    except (Failure, OSError) as error:
        failure = as_failure(error)
        print(json.dumps({"error": str(failure), "damaged": isinstance(failure, Damaged)}))
        process.exit_promptly(failure.exit_status)
    except KeyboardInterrupt:
        process.exit_promptly(130)
    print(result.model_dump_json())
    process.exit_promptly(0)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Run one step. Internal to packtrain.")
    parser.add_argument("step")
    parser.add_argument("uri", help="for `plan`, the recipe; for any other step, the `uri` that `plan` gave")
    parser.add_argument("--store", default=DEFAULT_STORE, help="for `plan`")
    parser.add_argument("--until", help="for `plan`")
    parser.add_argument("--gpus", type=int, default=0, help="those that a pod was given, and must be able to use")
    for field in fields(Topology):
        parser.add_argument(f"--{field.name}", type=type(field.default), default=field.default)
    return parser.parse_args()


def _run(arguments: argparse.Namespace) -> StepResult:
    given = Location.of(arguments.uri)
    topology = Topology(**{field.name: getattr(arguments, field.name) for field in fields(Topology)})
    if arguments.gpus:
        from packtrain.distributed.gpu_check import require_gpus  # with torch

        require_gpus(arguments.gpus)
    if topology.ranks > 1:
        from packtrain.runtime.torchrun import launch  # with torch

        return launch(arguments.step, arguments.uri, topology)
    if arguments.step != PLAN:
        return execute(Plan.of_run(given), arguments.step)
    from packtrain.plan.build import make_plan, save_plan  # with the readers, which other steps can skip

    recipe = parse_recipe(given.read(), str(given), str(given.parent))
    plan = make_plan(recipe, Location.of(arguments.store), arguments.until)
    save_plan(plan)
    return StepResult.of_plan(plan)


if __name__ == "__main__":
    main()
