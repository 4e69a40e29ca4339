"""Each step's spec and config. Every module here is found by itself, so a new method is listed nowhere else."""

import pkgutil
from importlib import import_module

from packtrain.config.step_spec import Step, StepSpec

_MODULES = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]

SPECS: dict[str, Step] = {
    value.name: value for module in _MODULES for value in vars(module).values() if isinstance(value, StepSpec)
}
METHODS = {spec.pipeline: spec for spec in SPECS.values() if spec.pipeline}  # by their pipelines' names
