"""The report's logic, with small programs in the place of its parts."""

import fcntl
import json
import sys

import pytest

from packtrain.models.backbone import Backbone
from packtrain.models.engine.engine import Engine, FastPath
from tests import tiny
from tests.benchmarks.gpu import results
from tests.gpu_report import part, schedule
from tests.gpu_report.parts import GPU_STEPS, Benchmark, CudaTests, TenSteps
from tests.gpu_report.report import Report

PLENTY = 60  # seconds


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(schedule, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(part, "GRACE_SECONDS", 0.3)


def running(program, stand_in):
    """The program finds the part's folder in `here`."""
    start = f"import fcntl, pathlib, signal, subprocess, sys, time; here = pathlib.Path({str(stand_in.folder)!r})\n"
    stand_in.commands = lambda: [[sys.executable, "-c", start + program]]
    return stand_in


def report_of(folder, checks, timed=(), clock=None):
    report = Report([*checks, *(each for each, _ in timed)], folder / "out")
    runner = schedule.Schedule(report.save)
    runner._elapsed = clock or runner._elapsed
    runner.run(checks, PLENTY, timed)
    return json.loads((folder / "out/report.json").read_text()), (folder / "out/report.md").read_text()


def measuring(*found):
    lines = "".join(json.dumps({"size": "1b", "stage": "sft"} | result) + "\n" for result in found)
    return f"(here / 'found.jsonl').write_text({lines!r})\n"


WAIT = f"print({results.READY!r}); input()\n"
OURS = {"side": "packtrain", "seconds": 2, "tokens_per_second": 1500, "mfu": 0.451, "fast_paths": ["flash", "head"]}
PLAIN = {"side": "plain", "seconds": 5, "tokens_per_second": 600}


def test_a_timed_part_starts_beside_the_checks_and_is_timed_after_them(tmp_path):
    check = "while not (here.parent / 'up').exists(): time.sleep(0.01)\ntime.sleep(0.2); (here.parent / 'end').touch()"
    timed = f"(here.parent / 'up').touch(); {WAIT}assert (here.parent / 'end').exists()\n{measuring(OURS, PLAIN)}"
    checks = [running(check, part.Part(tmp_path, "check"))]
    found, table = report_of(tmp_path, checks, [(running(timed, Benchmark(tmp_path, "1b", [])), PLENTY)])
    assert found["passed"]
    assert "| 1b | sft | 1,500 tokens/s, MFU 45.1% | 600 tokens/s | 2.50x |" in table
    assert "Fast paths of sft: flash, head" in table


def test_parts_that_fail_or_hang_are_recorded_with_what_they_measured_and_the_rest_run(tmp_path):
    """The one that hangs ignores SIGTERM, and has a child that holds a lock for as long as it lives."""
    hang = (
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); lock = open(here / 'lock', 'w'); fcntl.flock(lock, 2)\n"
        "child = subprocess.Popen(['sleep', '600'], stdout=lock); print('stuck here')\n"
        f"{measuring(OURS)}child.wait()"
    )
    broken = running("print('\\n'.join(map(str, range(100)))); sys.exit(3)", part.Part(tmp_path, "broken"))
    hung = running(WAIT + hang, Benchmark(tmp_path, "1b", []))
    last = running(WAIT + "fcntl.flock(open(here.parent / 'benchmark-1b/lock'), 2)", Benchmark(tmp_path, "8b", []))

    def clock():
        """Time is up once the result is on disk, which so it is while its part still runs."""
        return 2 * PLENTY if "1,500 tokens/s" in (tmp_path / "out/report.md").read_text() else 0

    found, table = report_of(tmp_path, [broken], [(hung, PLENTY), (last, 3 * PLENTY)], clock)
    parts = found["parts"]
    assert not found["passed"] and "NOT PASSED" in table
    assert [each["status"] for each in parts.values()] == ["failed", "ran out of time", "passed"]
    assert parts["broken"]["output_tail"] == [str(number) for number in range(60, 100)]
    assert parts["benchmark 1b"]["output_tail"][-1] == "stuck here"
    assert "| 1,500 tokens/s, MFU 45.1% | not measured |" in table
    with (hung.folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_an_interrupted_report_stops_its_parts_and_says_so(tmp_path):
    readings = iter([None, 1])
    with pytest.raises(TypeError):
        report_of(tmp_path, [running("time.sleep(600)", part.Part(tmp_path, "slow"))], clock=readings.__next__)
    assert json.loads((tmp_path / "out/report.json").read_text())["parts"]["slow"]["status"] == "was interrupted"


@pytest.mark.parametrize(
    ("program", "passes"),
    [
        (measuring(OURS, {"side": "plain", "error": results.OUT_OF_MEMORY}), True),
        (measuring({"side": "packtrain", "error": results.OUT_OF_MEMORY}, PLAIN), False),
        (measuring(OURS, {"side": "plain", "error": "TypeError: no"}), False),
    ],
)
def test_a_benchmark_fails_by_an_error_but_not_because_plain_does_not_fit(tmp_path, program, passes):
    found, table = report_of(tmp_path, [running(program, Benchmark(tmp_path, "1b", []))])
    assert (found["passed"], "## Faults" not in table) == (passes, passes)


def test_a_failed_self_check_is_a_fault_with_its_error(tmp_path, monkeypatch, capsys):
    def broken(*_arguments):
        raise RuntimeError("no kernel image")

    monkeypatch.setattr(Engine, "device_paths", [FastPath.FLASH])
    monkeypatch.setattr("packtrain.models.engine.engine.FlashAttention", broken)
    Backbone(tiny.save_model("llama", tmp_path / "model"), "float32")
    program = f"print({capsys.readouterr().err!r} * 2)"
    found, table = report_of(tmp_path, [running(program, Benchmark(tmp_path, "1b", []))])
    (fault,) = found["parts"]["benchmark 1b"]["failed_self_checks"]
    assert fault.startswith("the self-check of flash attention failed") and "no kernel image" in fault
    assert not found["passed"] and fault in table


def test_the_steps_must_all_end_and_use_the_gpu(tmp_path):
    steps = {name: {"seconds": 1, "peak_gpu_memory": None if name == "judge" else 1} for name in GPU_STEPS}
    program = (
        "run = here / 'store/runs/a'; run.mkdir(parents=True)\n"
        f"(run / 'summary.json').write_text({json.dumps({'steps': steps})!r})\n"
        "print('[2/10] prepare\\n[3/10] sft\\n  Fast paths: sequence packing, CUDA graphs')"
    )
    found = report_of(tmp_path, [running(program, TenSteps(tmp_path, brief=True))])[0]["parts"]["ten steps"]
    assert found["faults"] == ["5 of the 10 steps ended.", "These steps used no GPU: judge."]
    assert found["fast_paths"] == {"sft": ["sequence packing", "CUDA graphs"]}


def test_each_test_runs_once_and_those_that_skip_or_use_no_gpu_are_no_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("packtrain.process.cores", lambda: 4)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "torch.py").write_text("class cuda: memory_stats = dict")  # which spares seconds of import
    (tmp_path / "test_few.py").write_text(
        "import pytest\ndef test_on_cpu(): pass\ndef test_simulated(): assert False\n"
        "@pytest.mark.skip\ndef test_cuda(): pass\n@pytest.mark.skip\ndef test_more_cuda(): pass\n"
    )
    found = report_of(tmp_path, [CudaTests(tmp_path, tmp_path / "test_few.py")])[0]["parts"]["CUDA tests"]
    assert found["counts"] == {"passed": 1, "failed": 0, "skipped": 2, "passed_on_gpu": 0}
    assert (found["status"], found["faults"]) == ("failed", ["No test passed on a GPU."])
