"""The optional libraries that a plan needs. They are checked where `plan` runs: on a cluster, that is the image."""

import shlex
import sys
from importlib.util import find_spec

from packtrain.config.specs import DISTILL, EVALUATE
from packtrain.errors import BadInput
from packtrain.plan.schema import Plan

# As in pyproject.toml. The message names these and not `packtrain[wandb]`, which pip might take from a public index.
EXTRAS = {"bitsandbytes": "bitsandbytes>=0.51,<1", "mlflow": "mlflow-skinny>=3.18,<4", "wandb": "wandb>=0.32,<1"}


def check_extras(plan: Plan) -> None:
    """Refuse a plan that needs an extra that is not installed, and give the command that installs it."""
    missing = {name: cause for name, cause in _needed(plan).items() if name in EXTRAS and not _is_installed(name)}
    if missing:
        needs = " and ".join(f"{name} for {cause}" for name, cause in missing.items())
        command = shlex.join([sys.executable, "-m", "pip", "install", *(EXTRAS[name] for name in missing)])
        raise BadInput(f"This run needs {needs}: run `{command}`, or use packtrain's image.")


def _needed(plan: Plan) -> dict[str, str]:
    """Map each library to what asks for it. Only the steps of the GPU pool log to trackers or quantize."""
    if not any(step.pool == "gpu" for step in plan.steps):
        return {}
    recipe = plan.recipe
    judge = plan.baseline.origin.judge if plan.baseline else None
    needed: dict[str, str] = dict.fromkeys(recipe.trackers, "`trackers`")
    if recipe.quantization:
        needed["bitsandbytes"] = "`quantization`"
    elif DISTILL in plan.steps and recipe[DISTILL].teacher_quantization in ("int8", "nf4"):
        needed["bitsandbytes"] = "`distill.teacher_quantization`"
    elif judge and judge.quantization and EVALUATE in plan.steps:
        needed["bitsandbytes"] = "the current version's quantized judge"
    return needed


def _is_installed(name: str) -> bool:
    spec = find_spec(name)
    return bool(spec and spec.origin)  # a plain folder, such as W&B's ./wandb, has none
