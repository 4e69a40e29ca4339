"""The KFP components, from their signatures and docstrings."""

from collections.abc import Iterator, Mapping
from typing import Any

from tools.reference.markdown import code, page, table


def components_page(components: Mapping[str, Any]) -> str:
    return page(
        "Components",
        "These are in `packtrain_pipelines.kubeflow.components`: see [From Python](../kubeflow.md#from-python).\n"
        "A step's `uri` is the folder with its files.",
        *(block for name, component in components.items() for block in _blocks(name, component.component_spec)),
    )


def _blocks(name: str, spec: Any) -> Iterator[str]:
    described = {key: given for key, given in spec.inputs.items() if given.description}  # KFP fills in the rest
    rows = (
        (code(key), code(given.default) if given.optional else "Required", given.description)
        for key, given in described.items()
    )
    yield f"## {name}"
    yield spec.description.strip()
    yield table(("Input", "Default", "Meaning"), rows)
    if spec.outputs:
        yield f"Outputs: {', '.join(map(code, spec.outputs))}."
