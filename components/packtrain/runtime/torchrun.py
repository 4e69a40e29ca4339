"""Starting this node's ranks with torchrun's launcher, and finding the one that failed first."""

import json
import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch.distributed import DistError
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError, ProcessFailure
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from packtrain import process
from packtrain.errors import BadInput, Failure, RankLost, describe_exit, first_line
from packtrain.runtime.execute import StepResult
from packtrain.runtime.spawn import Topology

MEETING_SECONDS = 3600  # for the other nodes, which a cluster may have to start first

_STOPPED = (RankLost.exit_status, 128 + signal.SIGTERM, -signal.SIGTERM)


def launch(step: str, run_folder: str, topology: Topology) -> StepResult:
    _prepare_for(topology)
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        replies = Path(scratch)
        os.environ["TMPDIR"] = scratch  # the ranks', so that one which is killed leaves no files
        start = elastic_launch(_config(topology, replies / "logs"), sys.executable)
        try:
            arguments = (text.replace("$", "$$") for text in (step, run_folder, scratch))  # it expands $local_rank
            start("-P", "-m", "packtrain.runtime.worker", *arguments)
        except ChildFailedError as error:
            raise _cause(error.failures, replies) from None
        except SignalException as stop:  # which it has passed on to the ranks
            raise SystemExit(128 + stop.sigval) from None
        except DistError as error:
            raise RankLost(f"The nodes did not meet at {topology.leader} ({first_line(error)}): run again.") from None
        return StepResult.model_validate_json(next(replies.glob("*.result")).read_bytes())


def _prepare_for(topology: Topology) -> None:
    if 0 < (gpus := torch.cuda.device_count()) < topology.processes:
        raise BadInput(f"{topology.processes} processes need a GPU each, and this machine has {gpus}: ask for fewer.")
    threads = int(os.environ.get("OMP_NUM_THREADS") or process.cores())
    os.environ["OMP_NUM_THREADS"] = str(max(1, threads // topology.processes))
    if topology.nodes == 1:  # or gloo listens on the address of the machine's name
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)


def _config(topology: Topology, logs: Path) -> LaunchConfig:
    alone = topology.nodes == 1
    return LaunchConfig(
        min_nodes=topology.nodes,
        max_nodes=topology.nodes,
        nproc_per_node=topology.processes,
        run_id="packtrain",
        rdzv_backend="c10d" if alone else "static",
        rdzv_endpoint="127.0.0.1:0" if alone else topology.leader,
        rdzv_configs={"is_host": True} if alone else {"rank": topology.node, "timeout": MEETING_SECONDS},
        local_addr="127.0.0.1" if alone else None,
        max_restarts=0,  # the platform retries the whole step
        logs_specs=DefaultLogsSpecs(str(logs)),
    )


def _cause(failures: Mapping[int, ProcessFailure], replies: Path) -> Failure:
    """Find the rank that failed first, since the rest were stopped because of it. It may have left no message."""
    earliest = min(failure.timestamp for failure in failures.values())
    told = {int(file.stem): file for file in _in_order(replies, "*.error")}
    for rank, failure in failures.items():
        if rank not in told and failure.exitcode not in _STOPPED and failure.timestamp == earliest:
            return Failure(
                f"Rank {rank} {describe_exit(failure.exitcode)}: run again to resume from the last checkpoint."
            )
    for rank, file in told.items():
        message, bad_input = json.loads(file.read_bytes())
        return BadInput(message) if bad_input else Failure(f"Rank {rank} failed first. {message}")
    for file in _in_order(replies, "*.lost"):
        return RankLost(f"Rank {file.stem} cannot reach the others ({file.read_text()}): see to that, or run again.")
    return RankLost("A rank was stopped, or its node was lost: run again to resume from the last checkpoint.")


def _in_order(replies: Path, pattern: str) -> list[Path]:
    return sorted(replies.glob(pattern), key=lambda file: file.stat().st_mtime_ns)
