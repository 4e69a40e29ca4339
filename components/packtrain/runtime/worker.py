"""What torchrun starts for each rank of a step. It leaves its result or its error in a folder, for the launcher."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from torch import distributed

from packtrain import process, progress
from packtrain.distributed import collectives
from packtrain.errors import BadInput, Failure, RankLost, as_failure
from packtrain.plan.schema import Plan
from packtrain.runtime.context import ProcessGroup, Result
from packtrain.runtime.execute import StepResult, make
from packtrain.store.location import Location

_MOST_QUOTED = 600  # characters of a transport's error. NCCL gives the cause on its later lines.


class TorchrunGroup(ProcessGroup):
    @property
    def is_rank0(self) -> bool:
        return collectives.is_rank0()

    def once_per_node(self, fetch: Callable[[], Path]) -> Path:
        nodes_first = collectives.rank() - collectives.rank() % collectives.local_world_size()
        fetched = collectives.all_gather_object(fetch() if collectives.rank() == nodes_first else None)[nodes_first]
        assert fetched
        return fetched

    def on_rank0(self, act: Callable[[], Result]) -> Result:
        return collectives.broadcast_from_rank0([act()] if self.is_rank0 else [])[0]


def main(step: str, run_folder: str, replies: Path) -> int:
    process.init_step_process()
    reply = replies / os.environ["RANK"]
    try:
        reply.with_suffix(".result").write_text(_take_part(step, run_folder).model_dump_json())
    except (Failure, OSError) as error:
        failure = as_failure(error)
        reply.with_suffix(".error").write_text(json.dumps([str(failure), isinstance(failure, BadInput)]))
        return Failure.exit_status
    except Exception as error:
        if isinstance(error, distributed.DistError) or "/gloo/transport/" in str(error):  # gloo has no class
            reply.with_suffix(".lost").write_text(" ".join(str(error).split())[:_MOST_QUOTED])
            return RankLost.exit_status
        traceback.print_exc()
        reply.with_suffix(".error").write_text(json.dumps([f"It raised {type(error).__name__}: see the log.", False]))
        return Failure.exit_status
    except (SystemExit, KeyboardInterrupt):
        return RankLost.exit_status
    return 0


def _take_part(step: str, run_folder: str) -> StepResult:
    collectives.init_process_group()
    if not collectives.is_rank0():
        progress.mute()
    with redirect_stdout(sys.stderr):
        result = make(Plan.of_run(Location.of(run_folder)), step, TorchrunGroup())
    distributed.destroy_process_group()
    return result


if __name__ == "__main__":
    # With no clean-up at exit: the backend's would wait for ranks that are gone.
    os._exit(main(sys.argv[1], sys.argv[2], Path(sys.argv[3])))
