import pytest

from packtrain.store.artifacts import Artifacts
from packtrain.store.checkpoints import Checkpoints


def checkpoints(store, inputs=None):
    return Checkpoints(Artifacts(store), "ppo", "f", inputs or {})


def add(checkpoints, *steps):
    for step in steps:
        checkpoints.add(step, lambda folder, step=step: (folder / "state").write_text(f"after {step}"))


def restored(checkpoints):
    seen = []
    checkpoints.restore(lambda folder: seen.append((folder / "state").read_text()))
    return seen


def kept(store):
    return sorted({path.partition("/")[0] for path in (store / "artifacts/ppo/f/checkpoints").listing()})


def test_the_last_two_are_kept_across_restarts_and_the_newest_is_read(store):
    assert restored(checkpoints(store)) == []
    add(checkpoints(store), 1, 9, 10)
    again = checkpoints(store)
    assert (kept(store), restored(again)) == (["10", "9"], ["after 10"])
    add(again, 100)
    assert kept(store) == ["10", "100"]
    again.clear()
    assert not store.walk()


@pytest.mark.parametrize("damage", ["flipped byte", "cut manifest", "no manifest"])
def test_the_older_is_read_when_the_newer_is_damaged(store, damage):
    add(checkpoints(store), 5, 10)
    files = {file.name: file for file in (store / "artifacts/ppo/f/checkpoints/10").walk()}
    if damage == "no manifest":
        files["manifest.json"].remove()
    else:
        files["state" if damage == "flipped byte" else "manifest.json"].write(b"after 11")
    resumed = checkpoints(store)
    assert (restored(resumed), kept(store)) == (["after 5"], ["10", "5"])  # not being read is no reason to delete it
    add(resumed, 10)
    assert restored(checkpoints(store)) == ["after 10"]


def test_a_checkpoint_of_other_inputs_is_not_resumed(store, publish):
    add(checkpoints(store, {"reward": publish("reward")}), 5)
    rebuilt = checkpoints(store, {"reward": publish("rebuilt", b"other weights")})
    assert (rebuilt.newest(), restored(rebuilt)) == (None, [])
