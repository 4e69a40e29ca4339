"""`packtrain-step`: the command of Argo's pods, of the exit handler, and of every Job's workers."""

import argparse
from dataclasses import fields
from pathlib import Path

from packtrain.plan.graph import PLAN
from packtrain.runtime.summary import Summary
from packtrain_pipelines import pod
from packtrain_pipelines.jobs.placement import CHECK_IMAGE, FINISH
from packtrain_pipelines.pod import worker
from packtrain_pipelines.pod.environment import pod_process
from packtrain_pipelines.pod.outputs import Outputs, save_parameters
from packtrain_pipelines.submission.parameters import RunParameters, unescape

_PARAMETER_NAMES = [field.name for field in fields(RunParameters)]


def main() -> None:
    given = _parse_arguments()
    params = {key: getattr(given, key) for key in _PARAMETER_NAMES}
    if given.worker:
        _work(given, params)
    elif given.step == CHECK_IMAGE:
        pod.check_image()
        save_parameters(given.outputs, {"helper": given.helper})
    elif given.step == FINISH:
        summary = pod.finish(given.store, given.run, given.recipe, given.name, given.status == "Succeeded")
        save_parameters(given.outputs, _result_parameters(summary))
    elif given.step == PLAN:
        Outputs(pod.plan(params, given.run, given.pipeline)).save(given.outputs)
    else:
        pod.step(given.step, given.plan).save(given.outputs)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="packtrain-step", description="Run one step in a pod. Internal to packtrain.")
    parser.add_argument("step")
    for key in (*_PARAMETER_NAMES, "pipeline", "run", "plan", "status", "leader", "helper"):
        parser.add_argument(f"--{key}", default="")
    parser.add_argument("--worker", action="store_true", help="this is a pod of the step's Job")
    for key in ("gpus", "nodes", "node"):
        parser.add_argument(f"--{key}", type=int, default=0, help="for a worker")
    parser.add_argument("--outputs", type=Path, default=Path(), help="the folder for the platform to collect")
    return parser.parse_args()


def _work(given: argparse.Namespace, params: dict[str, str]) -> None:
    with pod_process(worker=True):
        if given.step == PLAN:
            worker.write_plan(RunParameters.unescaped(**params), given.run, unescape(given.pipeline))
        else:
            worker.work_on(given.step, unescape(given.plan), given.gpus, given.nodes, given.node, given.leader)


def _result_parameters(summary: Summary) -> dict[str, str]:
    found = {
        "status": summary.status,
        "verdict": summary.decision.get("verdict"),
        "reason": summary.decision.get("reason"),
        "model": summary.output,
        "report": summary.report,
        "error": summary.error,
    }
    return {name: value or "" for name, value in found.items()}
