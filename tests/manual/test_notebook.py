import json
from pathlib import Path

import kfp

from packtrain.plan.graph import steps_of
from packtrain_pipelines.submission.parameters import RunParameters
from tests.platform.kubeflow.kfp_server import KfpServer, Schema

CELLS = json.loads((Path(__file__).parents[2] / "examples/kubeflow.ipynb").read_text())["cells"]
CODE = [cell for cell in CELLS if cell["cell_type"] == "code"]


def test_the_notebook_stores_no_outputs():
    assert not any(cell["outputs"] or cell["execution_count"] for cell in CODE)


def test_the_notebook_submits_the_whole_dpo_pipeline(assets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "context.json"))
    with KfpServer(Schema(assets / "schemas/kfp_api_single_file.swagger.json.gz")) as server:
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
        try:
            exec("\n".join("".join(cell["source"]) for cell in CODE), names := {})
        finally:
            server.shutdown()
    assert not server.faults
    (run,) = server.kept["runs"]
    spec = run["pipeline_spec"]["pipeline_spec"]
    assert len(spec["root"]["dag"]["tasks"]) == len(("check-image", "plan", *steps_of("dpo")))
    assert {each["container"]["image"] for each in spec["deploymentSpec"]["executors"].values()} == {names["IMAGE"]}
    assert RunParameters(recipe="dpo", **run["runtime_config"]["parameters"]).load_recipe().dpo.beta == 0.2
