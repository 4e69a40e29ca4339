"""What decides each step's result, and the hash of it."""

import json
from dataclasses import asdict
from typing import Any

from packtrain.plan.graph import Step
from packtrain.plan.schema import Plan
from packtrain.store.documents import digest

_TRAINED_JUDGE_READS = ("model", "template", "lora", "precision", "quantization", "seed")
# These count only when they are set, so that what was stored before they existed is still reused.
_LATER_KEYS = (
    *("quantization", "sft.full", "sft.skip", "reward.model", "reward.label", "reward.function"),
    *("ppo.min_new_tokens", "ppo.group_size", "evaluate.max_new_tokens", "evaluate.temperature", "evaluate.best_of"),
)


def fingerprints_of(plan: Plan) -> dict[str, str]:
    fingerprints: dict[str, str] = {}
    for step in plan.steps:
        inputs = [fingerprints[name] for name in step.needs]
        if step.own_split:  # so that a week's new preferences do not cost the SFT model
            inputs = [_fingerprint(_without_reward_data(plan), plan.step("prepare"), [])]
        fingerprints[step.name] = _fingerprint(plan, step, inputs)
    return fingerprints


def facts_to_store(plan: Plan) -> dict[str, dict[str, Any]]:
    """Give each step's facts as JSON has them, so that a later `check` can say what has changed."""
    return dict(
        json.loads(json.dumps({step.name: facts(plan, step) | {"version": step.version} for step in plan.steps}))
    )


def _fingerprint(plan: Plan, step: Step, inputs: list[str]) -> str:
    deciding = {key: value for key, value in facts(plan, step).items() if value or key not in _LATER_KEYS}
    return digest([step.name, step.version, inputs, deciding])[:24]


def _without_reward_data(plan: Plan) -> Plan:
    """Sources for `judge` and `evaluate`, or with a `group`, stay: they decide where other sources' questions go."""
    kept = [file for file in plan.data if set(file.uses) - {"reward", "ppo"} or plan.recipe.data[file.source].group]
    return plan.model_copy(update={"data": kept})


def facts(plan: Plan, step: Step) -> dict[str, object]:
    """Those that the step reads: the recipe's keys, with content in the place of names and paths."""
    recipe, baseline = plan.recipe, plan.baseline
    known = {key: value for key, value in recipe.flat().items() if not key.startswith("judge.")} | {
        "model": plan.model.identity,
        "data": plan.data_facts(),
        "stages": plan.stages,
        "baseline": baseline and (baseline.version, baseline.model.checksum),
        "run": plan.run,
        "ppo.max_prompt_tokens": recipe.max_prompt_tokens,
        "ppo.group_size": recipe.ppo.group_size if recipe.ppo.advantage == "group" else None,
        "reward.model": plan.reward_model and plan.reward_model.identity,
        "reward.function": plan.reward_function and f"{recipe.reward.function}@{plan.reward_function[:12]}",
        "distill.teacher": plan.teacher and plan.teacher.identity,
        **{f"judge.{key}": value for key, value in _judge(plan).items()},
    }
    del known["reward.timeout"]
    reads = step.reads + (_TRAINED_JUDGE_READS if "judge" in step.reads and not plan.classifier else ())
    if known.get(f"{step.name}.full"):
        reads = tuple(set(reads) - {"lora", "quantization"})
    return {key: value for key, value in known.items() if key in reads or key.partition(".")[0] in reads}


def _judge(plan: Plan) -> dict[str, object]:
    fit = plan.recipe.judge_fit
    if plan.classifier:
        return {"model": plan.classifier.identity, "label": plan.recipe.judge.label, "held_out": fit.held_out}
    return asdict(fit)
