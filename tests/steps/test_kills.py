"""PACKTRAIN_TEST_KILLS sets how many there are for each kind of store."""

import json
import os
import random
import signal
import time
from collections import Counter

from packtrain.store.location import Location
from tests import runs
from tests.steps.children import Child

KILLS = int(os.environ.get("PACKTRAIN_TEST_KILLS", 8))
SETTINGS = ("checkpoint_every=2", "ppo.kl_target=0.5")
TRAINING = ["sft", "reward", "judge", "ppo"]


def outcome(store):
    """What must not depend on how a run was disturbed."""
    summary = max(Location.of(store).glob("/runs/*/plan.json"), key=lambda file: json.loads(file.read())["time"])
    steps = json.loads((summary.parent / "summary.json").read())["steps"]
    files = {name: runs.checksums(steps[name]["uri"]) for name in TRAINING}
    trained = {(step, name): sha for step in files for name, sha in files[step].items() if name != "history.json"}
    current = runs.current(store)
    return trained, runs.checksums(current["uri"]), current["version"], steps["evaluate"]["metrics"]


def test_a_run_that_is_killed_again_and_again_makes_the_very_same_model(tiny_recipe, new_store, tmp_path):
    calm = Child(tmp_path, tiny_recipe, store := new_store(), *SETTINGS)
    starts = {step: time.monotonic() for step in calm.steps()}
    seconds = {
        step: end - starts[step] for step, end in zip(starts, [*starts.values(), time.monotonic()][1:], strict=True)
    }
    assert calm.wait() == 0, calm.log.read_text()
    expected, rng, landed, said = outcome(store), random.Random(0), Counter(), ""
    while landed.total() < KILLS:
        store, more = new_store(), min(KILLS - landed.total(), 25)
        targets = [*TRAINING, *rng.choices(list(seconds), k=more)][:more]
        for target in sorted(targets, key=list(seconds).index):
            child = Child(tmp_path, tiny_recipe, store, *SETTINGS)
            steps = child.steps()
            assert target in steps or child.wait() == 0, child.log.read_text()
            time.sleep(rng.uniform(0, 1.2) * seconds[target] / targets.count(target))
            child.process.kill()
            assert child.wait() in (0, -signal.SIGKILL), child.log.read_text()
            landed[[target, *steps][-1]] += child.wait() != 0
            said += child.log.read_text()
        last = Child(tmp_path, tiny_recipe, store, *SETTINGS)
        assert last.wait() == 0, last.log.read_text()
        assert outcome(store) == expected
        said += last.log.read_text()
    print(f"kills {dict(landed)}, resumed {said.count('Resuming after step')} times")
    assert "Resuming after step" in said


def test_sigterm_loses_no_finished_step(tiny_recipe, tmp_path, packtrain):
    settings = ("sft.max_steps=1000000", "checkpoint_every=50")
    child = Child(tmp_path, tiny_recipe, tmp_path / "store", *settings)
    while not list(tmp_path.glob("store/artifacts/sft/*/checkpoints/50/manifest.json")):
        assert child.process.is_alive(), child.log.read_text()
        time.sleep(0.01)
    time.sleep(0.1)
    child.process.terminate()
    child.wait()
    assert len(list(tmp_path.glob("store/artifacts/sft/*/checkpoints/*/manifest.json"))) == 2
    flags = [f"--set={setting}" for setting in settings]
    why = json.loads(packtrain("check", tiny_recipe, "--store=store", "--json", *flags).stdout)["steps"]["sft"]["why"]
    assert why.startswith("it resumes from its checkpoint after step ") and int(why.split()[-1]) > 50
