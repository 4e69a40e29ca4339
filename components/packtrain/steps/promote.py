"""Make the new model current, if it passed the gate and the model that it beat is current still."""

import json

from packtrain.steps.execution import REPORT
from packtrain.steps.workspace import Workspace
from packtrain.store.documents import Metrics
from packtrain.store.registry import Entry


def run(work: Workspace) -> Metrics:
    decision = _decide(work)
    (work.output / "decision.json").write_text(json.dumps(decision, indent=2))
    return decision


def _decide(work: Workspace) -> Metrics:
    plan, registry = work.plan, work.plan.registry
    candidate, evaluation = work.inputs["merge-ppo"], work.inputs["evaluate"]
    if earlier := registry.find(candidate):
        registry.mirror()  # in case the run that registered it was killed before it could
        reason = f"This model is version {earlier.version} already, and its report is {earlier.report}"
        return {"promoted": False, "reason": reason, "version": earlier.version}
    if not evaluation.metrics["passed"]:
        return {"promoted": False, "reason": evaluation.metrics["reason"], "version": None}
    work.fetch("merge-ppo")  # checks every byte of what is about to be served
    entry = Entry(
        version=max((entry.version for entry in registry.log()), default=0) + 1,
        uri=str(plan.artifacts.folder(candidate)),
        run=plan.run,
        report=str(plan.artifacts.folder(evaluation) / REPORT),
        model=candidate,
        evaluation=evaluation,
    )
    if not registry.append(entry, after=plan.promotions):
        reason = "Another run changed the current model meanwhile: run again to compare with that one."
        return {"promoted": False, "reason": reason, "version": None}
    return {"promoted": True, "reason": evaluation.metrics["reason"], "version": entry.version}
