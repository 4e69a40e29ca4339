"""A part of the report: some processes, their output, and how they ended."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

from packtrain.errors import describe_exit
from tests.gpu_report import ROOT, SOURCES

TAIL_LINES = 40
GRACE_SECONDS = 1  # between SIGTERM and SIGKILL


class Part:
    """A subclass gives `commands`, and reads what they have found so far from the files in `folder`."""

    variables = {}
    ready_line = None  # if it prints this, it then waits for `go`

    def __init__(self, scratch, name):
        self.name, self.folder = name, scratch / name.replace(" ", "-")
        self.folder.mkdir()
        self._processes, self._logs = [], []
        self._started = self._seconds = self._stopped = None
        self._may_go = False

    def commands(self):
        raise NotImplementedError

    def findings(self):
        return {}

    def faults(self, findings):
        """Say what is wrong with the findings, once the processes have ended."""
        return []

    def start(self):
        path = os.pathsep.join(filter(None, [*SOURCES, os.environ.get("PYTHONPATH")]))
        offline = {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "NO", "PYTHONUNBUFFERED": "1", "PYTHONPATH": path}
        env = {"OMP_NUM_THREADS": "2"} | self.variables | os.environ | offline  # the parts share the cores
        self._started = time.monotonic()
        for number, command in enumerate(self.commands()):
            self._logs.append(self.folder / f"{number}.log")
            with self._logs[-1].open("w") as log:
                streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "bufsize": 0}
                self._processes.append(subprocess.Popen(command, cwd=ROOT, env=env, process_group=0, **streams))

    def go(self):
        self._may_go = True
        if running := self._running():
            self._started = time.monotonic()
        for process in running:
            with suppress(BrokenPipeError):
                process.stdin.write(b"\n")

    def is_busy(self):
        return bool(self._running()) and not self._is_waiting()

    def stop(self, why):
        """End its processes and all that they started, which would hold the GPU while the next part is timed."""
        running = self._running()
        if running and not self._stopped:
            self._stopped = why
            self._seconds = time.monotonic() - self._started
            for number in (signal.SIGTERM, signal.SIGKILL):
                for process in running:
                    _signal_group(process, number)
                deadline = time.monotonic() + GRACE_SECONDS
                while self._running() and time.monotonic() < deadline:
                    time.sleep(0.02)

    def output(self):
        return "".join(log.read_text(errors="replace") for log in self._logs)

    def result(self):
        findings = self.findings()
        if not self._processes or (self._running() and not self._stopped):
            status = "running" if self.is_busy() else "waiting"
            return {"status": status, "seconds": None, "faults": []} | findings
        exits = [f"A process {describe_exit(each.returncode)}." for each in self._processes if each.returncode]
        faults = self.faults(findings) + ([f"It {self._stopped}."] if self._stopped else exits)
        status = self._stopped or ("failed" if faults else "passed")
        ending = {"status": status, "seconds": round(self._seconds, 1), "faults": faults}
        return ending | findings | ({"output_tail": self._tail()} if faults else {})

    def failed_self_checks(self):
        warnings = re.findall(r"Warning: (the self-check of .*(?:\n +The error: .*)?)", self.output())
        return list(dict.fromkeys(" ".join(warning.split()) for warning in warnings))

    def _is_waiting(self):
        return self.ready_line and not self._may_go and self.ready_line in self.output().splitlines()

    def _running(self):
        running = []
        for process in self._processes:
            if process.returncode is not None:
                continue
            if process.poll() is None:
                running.append(process)
            else:
                process.stdin.close()
                _signal_group(process, signal.SIGKILL)  # what it has left behind
        if self._processes and not running and self._seconds is None:
            self._seconds = time.monotonic() - self._started
        return running

    def _tail(self):
        """Of the processes that failed, or of all if none did."""
        failed = [log for log, process in zip(self._logs, self._processes, strict=True) if process.returncode != 0]
        lines = (log.read_text(errors="replace").splitlines()[-TAIL_LINES:] for log in failed or self._logs)
        return [line for tail in lines for line in tail]


def _signal_group(process, number):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)
