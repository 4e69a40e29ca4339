"""One step in a process of its own, which may start more as its ranks."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass

from packtrain.errors import BadInput, Failure, RankLost, describe_exit
from packtrain.progress import waiting
from packtrain.runtime.execute import StepResult
from packtrain.store.documents import Damaged


@dataclass(frozen=True)
class Topology:
    processes: int = 1  # on each node: one for each GPU
    nodes: int = 1
    node: int = 0  # this one's place among them
    leader: str = ""  # node 0's host:port, if there are several

    @property
    def ranks(self) -> int:
        return self.processes * self.nodes

    @property
    def flags(self) -> list[str]:
        return [f"--{name}={value}" for name, value in asdict(self).items()]


def run_step(name: str, *arguments: str) -> StepResult:
    started = time.monotonic()
    # -P keeps the working directory off the import path, where a user's file could shadow a library.
    command = [sys.executable, "-P", "-m", "packtrain.runtime", name, *arguments]
    # If this process is one of torchrun's ranks, the child must not take itself for one.
    env = {name: value for name, value in os.environ.items() if name not in ("RANK", "LOCAL_RANK", "WORLD_SIZE")}
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate()
        finally:
            process.terminate()  # if this process is being stopped, the step must not train on without it
            with waiting(f"`{name}` to store its checkpoint"):
                process.wait()
    reply = json.loads(output.splitlines()[-1]) if output.endswith("}\n") else {}
    if process.returncode == 0:
        return StepResult(**reply | {"seconds": round(time.monotonic() - started, 2)})
    if "error" in reply:
        kinds = {kind.exit_status: kind for kind in (BadInput, RankLost)}
        raise kinds.get(process.returncode, Damaged if reply["damaged"] else Failure)(reply["error"])
    raise Failure(
        f"The step `{name}` {describe_exit(process.returncode)}: run again to resume from the last checkpoint."
    )
