"""A slip in a spec would otherwise show only when its step runs."""

import pkgutil
import re

import pytest

from packtrain.plan.graph import PIPELINES, STEPS


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_spec_names_code_that_exists(step):
    assert re.fullmatch("(merge-)?[a-z][a-z0-9]*", step.name)  # a recipe section, a component and an Argo template
    assert callable(pkgutil.resolve_name(step.run))
    assert bool(step.trainer) == step.run.startswith("packtrain.steps.finetune:")
    assert not step.trainer or callable(pkgutil.resolve_name(step.trainer))


@pytest.mark.parametrize("steps", PIPELINES.values(), ids=PIPELINES)
def test_each_step_comes_after_all_that_it_needs(steps):
    for at, step in enumerate(steps):
        assert set(step.needs) <= {earlier.name for earlier in steps[:at]}
