"""A pytest plugin that runs one share of the tests, and notes each outcome as it comes. pytest-xdist may be absent."""

import pytest
import torch

from tests.benchmarks.gpu import results
from tests.gpu_report.part import TAIL_LINES

ALLOCATED_BEFORE = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--share", help="as 0/8")
    parser.addoption("--outcomes", help="a file of JSON lines")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    share, shares = map(int, config.option.share.split("/"))
    items[:] = items[share::shares]


def allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[ALLOCATED_BEFORE] = allocations()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when == "call" or not report.passed:
        test = {"name": item.nodeid, "outcome": report.outcome, "seconds": round(report.duration, 2)}
        test["used_gpu"] = allocations() > item.stash[ALLOCATED_BEFORE]
        if not report.passed:
            test["why"] = report.longreprtext.splitlines()[-TAIL_LINES:]
        results.append(item.config.option.outcomes, test)
    return report
