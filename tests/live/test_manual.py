"""The manual's Python examples, run as they stand but for their placeholders and the size of the job."""

import json
import re
import runpy
from pathlib import Path

import kfp
import pytest
import yaml

from packtrain.store.location import Location
from packtrain_pipelines.submission.parameters import RunParameters

ROOT = Path(__file__).parents[2]
READY, OWN = re.findall(r"```python\n(.*?)```", (ROOT / "docs/kubeflow.md").read_text(), re.DOTALL)
NOTEBOOK = json.loads((ROOT / "examples/kubeflow.ipynb").read_text())["cells"]
USERS_COMPONENTS = """
from kfp import dsl

@dsl.component(base_image={image!r}, install_kfp_package=False)
def export_tickets() -> str:
    import os

    assert os.environ["AWS_ACCESS_KEY_ID"]  # `configure` gives a user's task the Secret under its own names
    return {data!r}

@dsl.component(base_image={image!r}, install_kfp_package=False)
def deploy(model: str):
    print("Deploying", model)
"""


@pytest.fixture
def execute(trial, kubeflow, monkeypatch):
    """Runs a script whose `kfp.Client` is logged in, and whose runs go to an experiment that is removed."""
    monkeypatch.chdir(trial.folder)
    monkeypatch.setattr(kfp, "Client", lambda host=None: kubeflow.client)
    monkeypatch.setenv("KF_PIPELINES_OVERRIDE_EXPERIMENT_NAME", f"packtrain-{trial.name}")

    def execute(script, replacements):
        for old, new in replacements.items():
            assert old in script
            script = script.replace(old, new)
        Path("example.py").write_text(script)  # KFP reads a component's source from its file
        runpy.run_path("example.py", {"HOST": kubeflow.host})
        (run_id,) = kubeflow.runs_of(trial.name)
        return trial.adopt(run_id)

    return execute


def placeholders(trial, data):
    image = trial.cluster_settings["image"]
    return {data: "", "s3://BUCKET/packtrain": str(trial.store), "registry.example.com/ml/packtrain:0.1.0": image}


def test_the_ready_pipeline_from_python(trial, execute):
    smaller = {key: trial.form()[key] for key in ("recipe", "resources")} | {"until": "prepare"}
    run = execute(READY, placeholders(trial, "s3://BUCKET/data/") | {"form = {": f"form = {{**{smaller},"})
    assert list(run.ends("Succeeded").summary["steps"]) == ["plan", "prepare"]


def test_a_pipeline_of_ones_own(trial, execute):
    recipe = trial.uploaded_recipe("pipeline=sft")
    data = RunParameters(recipe=recipe).load_recipe().data[0].uri
    trial.cluster_file()
    start = f"import kfp; kfp.Client().create_run_from_pipeline_func(fine_tune, {{'store': {str(trial.store)!r}}})"
    script = USERS_COMPONENTS.format(image=trial.cluster_settings["image"], data=data) + OWN + start
    run = execute(script, {'recipe="sft"': f"recipe={recipe!r}"})
    (pod,) = run.ends("Succeeded").own_pods("deploy")
    (model,) = re.findall(r"Deploying (\S+)", run.cluster.log(pod))[-1:]
    assert (Location.of(model) / "model.safetensors").is_file()


def test_the_notebook(trial, execute):
    uploaded = RunParameters(recipe=trial.uploaded_recipe()).load_recipe()
    smaller = f"model={uploaded.model} max_length=64 sft.max_steps=2 judge.max_steps=2 dpo.max_steps=2"
    smaller += " evaluate.prompts=8 evaluate.max_new_tokens=8"
    cluster = yaml.safe_dump(yaml.safe_load(trial.cluster_file().read_text()))
    script = "\n".join("".join(cell["source"]) for cell in NOTEBOOK if cell["cell_type"] == "code")
    replacements = placeholders(trial, "s3://BUCKET/pairs.jsonl") | {
        "s3://BUCKET/pairs.jsonl": uploaded.data[1].uri,
        'f"image: {IMAGE}\\n"': repr(cluster),
        "dpo.beta=0.2": f"dpo.beta=0.2 {smaller}",
    }
    run = execute(script, replacements)
    assert run.ends("Succeeded").outputs["verdict"] in ("refused", "undecided")
