"""TRL's side of the benchmark: `peers/trl_baseline.py`, with a job's sizes."""

import json
import sys
from pathlib import Path

from tests.benchmarks.workloads import JOBS, MODEL, side_arguments


def main():
    parser = side_arguments(__doc__)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--dtype", required=True)
    parser.add_argument("--micro-batch", type=int)
    arguments = parser.parse_args()
    sys.path.append(str(arguments.peers))
    import trl_baseline as peer

    job = JOBS[arguments.job]
    peer.BATCH[job.stage] = job.batch
    peer.STAGE_SETTINGS["ppo"]["stop_token_id"] = job.stop_token
    micro_batch = arguments.micro_batch or peer.CPU_MICRO_BATCH[job.stage]
    print(json.dumps(peer.measure(job.stage, arguments.data, MODEL, job.steps, arguments.dtype, micro_batch)))


if __name__ == "__main__":
    main()
