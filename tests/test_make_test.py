"""`make test` on a fresh clone: what it sets up, and what its last lines say."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LACKING = """
import pytest
from tests import servers

@pytest.mark.parametrize("program", ["absent-one", "absent-two"])
def test_server(program):
    servers.require(program)

def test_assets():
    servers.lacking("PACKTRAIN_TEST_ASSETS does not name the real data")

@pytest.mark.skip(reason="it is Tuesday")
def test_other(): ...

def test_plain(): ...
"""


@pytest.fixture
def make_test(tmp_path):
    """Runs it in a clone that has five tests, this environment as its venv, and only the programs in its bin/."""
    for folder in ("bin", ".venv/bin", "tests"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("Makefile", "pyproject.toml", "tests/skips.py"):
        shutil.copy(ROOT / file, tmp_path / file)
    shutil.copy(ROOT / "tests/servers/__init__.py", tmp_path / "tests/servers.py")
    (tmp_path / "tests/conftest.py").write_text('pytest_plugins = ["tests.skips"]')
    (tmp_path / "tests/test_lacking.py").write_text(LACKING)
    (tmp_path / ".venv/bin/pytest").symlink_to(Path(sys.executable).with_name("pytest"))
    (tmp_path / ".venv/.installed").touch()
    (tmp_path / "bin/make").symlink_to(shutil.which("make"))

    def make_test(**variables):
        env = {"PATH": str(tmp_path / "bin"), "TMPDIR": str(tmp_path), "PYTHONUTF8": "1", **variables}
        return subprocess.run(["make", "test"], cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")

    return make_test


def test_without_micromamba_the_tests_run_and_the_last_lines_say_how_to_run_the_rest(make_test):
    done = make_test()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed, 4 skipped" in done.stdout.splitlines()[-9]
    assert done.stdout.splitlines()[-8:] == [
        "Skipped 1: it is Tuesday",
        "  make test TEST='tests/test_lacking.py'",
        "Skipped 1: no real data (see docs/architecture.md)",
        "  PACKTRAIN_TEST_ASSETS=FOLDER make test TEST='tests/test_lacking.py'",
        "Skipped 2: no test servers (installing them takes micromamba and a network)",
        "  make servers test TEST='tests/test_lacking.py'",
        "Not run: tests/live, which needs a cluster (see docs/cluster.md)",
        "  make test-live NAMESPACE=… IMAGE=… STORE=…",
    ]


def test_when_micromamba_fails_the_tests_still_run_and_in_ci_a_lack_fails(make_test, tmp_path):
    (tmp_path / "bin/micromamba").write_text("#!/bin/sh\necho micromamba was called\nexit 1\n")
    (tmp_path / "bin/micromamba").chmod(0o755)
    done = make_test(CI="true")
    assert done.returncode != 0
    assert "micromamba was called" in done.stdout and "3 failed, 1 passed, 1 skipped" in done.stdout
