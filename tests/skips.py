"""A pytest plugin that ends a run with what was skipped, by reason, and the command that would run it."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

import pytest

MAX_FILES_NAMED = 3

# A pattern in a skip's reason, the title of its group, and the command. The first match counts.
REMEDIES = (
    ("PACKTRAIN_TEST_ASSETS", "no real data (see docs/architecture.md)", "PACKTRAIN_TEST_ASSETS=FOLDER make test"),
    ("unshare|mount namespace", "no user namespaces (allow them)", "PACKTRAIN_TEST_MOUNT=1 make test"),
    ("make servers", "no test servers (installing them takes micromamba and a network)", "make servers test"),
    ("CUDA", "no CUDA device (use a machine with one)", "make test"),
    ("FP8", "no GPU with FP8 (use an L4, an H100 or later)", "make test"),
    (r"g\+\+", "no g++ (install it)", "make test"),
)
LIVE = "Not run: tests/live, which needs a cluster (see docs/cluster.md)\n  make test-live NAMESPACE=… IMAGE=… STORE=…"


def pytest_unconfigure(config):
    """This hook comes after pytest's own last line. Under xdist only the controller has every report."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput") or not reporter.stats:
        return
    groups = defaultdict(list)
    for report in reporter.stats.get("skipped", ()):
        groups[_remedy(report.longrepr[2].removeprefix("Skipped: "))].append(report.nodeid.partition("::")[0])
    for (title, command), files in sorted(groups.items()):
        reporter.write_line(f"Skipped {len(files)}: {title}\n  {command} TEST='{_paths(files)}'")
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        reporter.write_line(LIVE)


def _remedy(reason):
    matches = ((title, command) for pattern, title, command in REMEDIES if re.search(pattern, reason))
    return next(matches, (reason, "make test"))


def _paths(files):
    """Name the files, or else the top folders that hold them."""
    paths = set(files)
    if len(paths) > MAX_FILES_NAMED:
        paths = {"/".join(PurePosixPath(file).parts[:2]) for file in files}
    return " ".join(sorted(paths))
