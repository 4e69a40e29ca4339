"""The report's parts: what each runs, what it found, and what counts as a fault."""

import json
import re
import sys
from collections import Counter

from packtrain import process
from tests.benchmarks.gpu import results
from tests.gpu_report.part import Part

MOST_TEST_PROCESSES = 8
ALL_STEPS = 10
GPU_STEPS = ("sft", "reward", "judge", "ppo", "evaluate")


def module(name, *arguments):
    return [sys.executable, "-m", name, *map(str, arguments)]


class Machine(Part):
    def __init__(self, scratch):
        super().__init__(scratch, "machine")

    def commands(self):
        return [module("tests.gpu_report.machine", self.folder / "found.jsonl")]

    def findings(self):
        return {name: value for line in results.read(self.folder / "found.jsonl") for name, value in line.items()}

    def faults(self, findings):
        return [] if findings.get("card") else ["No GPU was found."]


class CudaTests(Part):
    variables = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}  # or each process would start a pool as large as the machine

    def __init__(self, scratch, tests="tests/gpu"):
        super().__init__(scratch, "CUDA tests")
        self._tests, self._shares = tests, min(MOST_TEST_PROCESSES, max(1, process.cores() // 2))

    def commands(self):
        """The simulated cases need no GPU, and CI runs them."""
        common = ["--noconftest", "-p", "no:cacheprovider", "-p", "tests.gpu_report.pytest_share", "-v", "--tb=short"]
        common += ["-k", "not simulated", self._tests]
        return [
            module(
                "pytest",
                *common,
                f"--share={share}/{self._shares}",
                f"--outcomes={self.folder / f'{share}.jsonl'}",
                f"--basetemp={self.folder / f'tmp{share}'}",
            )
            for share in range(self._shares)
        ]

    def findings(self):
        tests = [test for file in sorted(self.folder.glob("*.jsonl")) for test in results.read(file)]
        counts = Counter(test["outcome"] for test in tests)
        on_gpu = sum(test["outcome"] == "passed" and test["used_gpu"] for test in tests)
        totals = {outcome: counts[outcome] for outcome in ("passed", "failed", "skipped")} | {"passed_on_gpu": on_gpu}
        return {"counts": totals, "tests": tests}

    def faults(self, findings):
        failed = [f"{test['name']} failed." for test in findings["tests"] if test["outcome"] == "failed"]
        return failed + ([] if findings["counts"]["passed_on_gpu"] else ["No test passed on a GPU."])


class TenSteps(Part):
    def __init__(self, scratch, brief):
        super().__init__(scratch, "ten steps")
        self._brief = brief

    def commands(self):
        return [module("tests.gpu_report.ten_steps", self.folder, *(["--brief"] if self._brief else []))]

    def findings(self):
        """The store has a summary even of a run that failed or was stopped."""
        summary = next(self.folder.glob("store/runs/*/summary.json"), None)
        steps = json.loads(summary.read_text())["steps"] if summary else {}
        _, *sections = re.split(r"^\[\d+/\d+\] (\S+)$", self.output(), flags=re.MULTILINE)
        paths = {
            step: found[1].split(", ")
            for step, output in zip(sections[::2], sections[1::2], strict=True)
            if (found := re.search(r"Fast paths: (.*)", output))
        }
        return {"steps": steps, "fast_paths": paths, "failed_self_checks": self.failed_self_checks()}

    def faults(self, findings):
        """The gate's verdict on so small a model is no fault."""
        steps, faults = findings["steps"], list(findings["failed_self_checks"])
        if len(steps) != ALL_STEPS:
            faults.append(f"{len(steps)} of the {ALL_STEPS} steps ended.")
        if on_cpu := [name for name in GPU_STEPS if name in steps and not steps[name].get("peak_gpu_memory")]:
            faults.append(f"These steps used no GPU: {', '.join(on_cpu)}.")
        return faults


class Benchmark(Part):
    ready_line = results.READY

    def __init__(self, scratch, size, stages):
        super().__init__(scratch, f"benchmark {size}")
        steps = 1 if size == "tiny" else 3
        self._options = [f"--size={size}", f"--steps={steps}", "--seconds=3", *(f"--stage={name}" for name in stages)]

    def commands(self):
        return [module("tests.benchmarks.gpu", *self._options, "--wait", f"--results={self.folder / 'found.jsonl'}")]

    def findings(self):
        return {"results": results.read(self.folder / "found.jsonl"), "failed_self_checks": self.failed_self_checks()}

    def faults(self, findings):
        failed = filter(results.has_failed, findings["results"])
        return findings["failed_self_checks"] + ["{stage}, {side}: {error}.".format_map(each) for each in failed]
