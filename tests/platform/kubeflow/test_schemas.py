"""Every package, parsed strictly under the schemas of KFP 2.15 and of the installed SDK."""

import subprocess
import sys
from pathlib import Path

import kfp
import pytest

from packtrain_pipelines.cluster import Cluster
from packtrain_pipelines.kubeflow.compiler import build, package
from packtrain_pipelines.submission.platform import RunSpec
from tests import servers
from tests.platform.kubeflow.test_components import own_pipeline

ROOT = Path(__file__).parents[3]
OLDEST, NEWEST = ROOT / ".servers/kfp-2.15", Path(kfp.__file__).parents[1]


def refusal(schemas, *files):
    if not schemas.is_dir():
        servers.lacking("the schemas of KFP 2.15 are not installed: run `make servers`")
    command = [sys.executable, "-P", Path(__file__).parents[1] / "strict_parse.py", schemas, *files]
    return subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("schemas", [OLDEST, NEWEST], ids=["2.15", "newest"])
def test_every_package_made_with_no_version_is_read_whole(packtrain, schemas):
    for cloud in ("gke", "eks", "aks"):
        packtrain(
            "compile", "--target=kfp", f"--cluster={ROOT}/examples/clusters/{cloud}.yaml", f"--output={cloud}.yaml"
        )
    Path("own.yaml").write_text(package(own_pipeline(None)))
    ready = [*ROOT.glob("pipelines/compiled/*.kfp.yaml"), *ROOT.glob("components/specs/*/component.yaml")]
    assert len(ready) > 10 and refusal(schemas, *ready, *Path().glob("*.yaml")) == ""


@pytest.mark.parametrize(
    ("version", "with_deadline", "field"),
    [("2.15", True, "activeDeadlineSeconds"), ("2.16", False, "securityContext"), ("2.18", False, "policy")],
)
def test_what_a_newer_server_is_given_is_known_only_to_newer_schemas(tmp_path, version, with_deadline, field):
    file = tmp_path / "package.yaml"
    file.write_text(package(build(RunSpec.general("sft", Cluster(kfp_version=version)), with_deadline)))
    assert f'has no field named "{field}"' in refusal(OLDEST, file)
    assert refusal(NEWEST, file) == ""


@pytest.mark.parametrize("version", ["2.17", "2.18"])
def test_compile_never_writes_the_field_for_which_a_server_drops_the_platform_document(
    packtrain, cluster_file, version
):
    packtrain("compile", "--target=kfp", "--cluster", cluster_file(kfp_version=version), "--output=package.yaml")
    assert "pipelineConfig" not in Path("package.yaml").read_text()
