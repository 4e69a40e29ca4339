"""The image's recipe and its workflow, as far as they can be checked without a build."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import servers

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github/workflows/ci.yml"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = [
    line
    for name, lines in PYPROJECT["project"]["optional-dependencies"].items()
    if name not in ("dev", "lm-eval")
    for line in lines
]


def pins(*files):
    versions = {}
    for file in files:
        for line in (ROOT / f"images/requirements/{file}.txt").read_text().splitlines():
            if not line.startswith("#"):
                pin = re.fullmatch(r"([a-z0-9-]+)==([\w.+]+)", line)
                assert pin, f"{line} is not an exact pin"
                assert pin[1] not in versions, f"{pin[1]} is pinned twice"
                versions[pin[1]] = pin[2]
    return versions


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (["common", "cuda"], PYPROJECT["project"]["dependencies"] + EXTRAS),
        (["common", "cpu"], PYPROJECT["project"]["dependencies"] + EXTRAS),
        (["build"], PYPROJECT["build-system"]["requires"]),
    ],
    ids=["cuda", "cpu", "build"],
)
def test_the_pins_satisfy_the_project(files, wanted):
    versions = pins(*files)
    for requirement in map(Requirement, wanted):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"no pin satisfies {requirement}: run images/pin.sh"


def test_both_images_have_the_torch_that_is_tested():
    tested = re.search(r"torch==([\d.]+)", (ROOT / "Makefile").read_text())[1]
    assert (pins("cuda")["torch"], pins("cpu")["torch"]) == (tested, f"{tested}+cpu")


def test_the_user_is_numeric_not_root_and_known_to_the_system():
    last_stage = (ROOT / "images/Dockerfile").read_text().split("\nFROM ")[-1]
    user = re.findall(r"^USER (.*)", last_stage, re.MULTILINE)[-1]
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", user)
    assert re.search(rf":x:{user}:.*>>/etc/passwd", last_stage)


def test_every_file_that_is_copied_from_images_may_enter_the_build():
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    copied = re.findall(r"^COPY (images/\S+)", (ROOT / "images/Dockerfile").read_text(), re.MULTILINE)
    assert "images/compiler.sh" in copied and all(file.startswith(tuple(allowed)) for file in copied)


@pytest.mark.parametrize(
    ("mode", "programs", "status", "installs", "warns"),
    [
        ("required", ["apt-get"], 0, True, False),
        ("required", ["apt-get", "gcc"], 0, False, False),
        ("required", ["clang"], 0, False, False),
        ("required", [], 1, False, True),
        ("auto", [], 0, False, True),
        ("none", ["apt-get"], 0, False, False),
        ("yes", ["apt-get"], 2, False, False),
    ],
)
def test_a_compiler_is_installed_only_if_the_base_lacks_one(tmp_path, mode, programs, status, installs, warns):
    """On a PATH with stand-ins, of which apt's notes its arguments and brings a `gcc`."""
    for name in ("mktemp", "chmod", "rm", "cp"):
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / "python3").symlink_to(sys.executable)
    scripts = {"apt-get": 'echo "$@" >>asked; case "$*" in *install*) cp works gcc;; esac'}
    for name in ("works", *programs):
        (tmp_path / name).write_text(f"#!/bin/sh\n{scripts.get(name, 'read -r line')}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "asked").touch()
    command = ["/bin/sh", ROOT / "images/compiler.sh", mode]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, "No C compiler" in done.stderr) == (status, warns), done.stderr
    assert ("--no-install-recommends gcc libc6-dev" in (tmp_path / "asked").read_text()) == installs


def test_actionlint_accepts_the_workflow():
    servers.require("actionlint")
    done = subprocess.run(["actionlint", WORKFLOW], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("tag", "status"), [("v1.2.3", 0), ("v1.2.4", 1), ("v1.2.30", 1), ("v1.2", 1)])
def test_only_the_tag_of_the_version_passes(tmp_path, tag, status):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["test"]["steps"]
    [script] = [step["run"] for step in steps if step.get("id") == "version"]
    (tmp_path / "pyproject.toml").write_text('[project]\nversion = "1.2.3"\n')
    env = {"GITHUB_REF_NAME": tag, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert ("must be v1.2.3" in done.stdout) == bool(status)
