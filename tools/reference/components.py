"""The KFP components, from their signatures and docstrings."""

from collections.abc import Iterator, Mapping
from typing import Any

from tools.reference.markdown import code, page, table

STEP_OUTPUTS = ("metrics", "uri", "plan")


def components_page(components: Mapping[str, Any]) -> str:
    return page(
        "Components",
        "Build [your own KFP pipeline](../kubeflow.md#from-python) from `packtrain_pipelines.kubeflow.components`.\n"
        "Each *step* takes `plan`, the output of `plan`, and outputs `metrics`, `uri` (its folder) and `plan`.\n"
        "`step` names another step for it to run, as in `merge(plan=..., step='merge-ppo')`.",
        *(block for name, component in components.items() for block in _blocks(name, component.component_spec)),
    )


def _blocks(name: str, spec: Any) -> Iterator[str]:
    is_step = "plan" in spec.inputs
    rows = (
        (code(key), code(given.default) if given.optional else "Required", given.description)
        for key, given in spec.inputs.items()
        if given.description and key not in ("plan", "step")  # KFP fills in the inputs that have no description
    )
    outputs = [code(output) for output in spec.outputs or () if not (is_step and output in STEP_OUTPUTS)]
    yield f"## {name} (step)" if is_step else f"## {name}"
    yield spec.description.strip()
    yield table(("Input", "Default", "Meaning"), rows)
    if outputs:
        yield f"{'Further outputs' if is_step else 'Outputs'}: {', '.join(outputs)}."
