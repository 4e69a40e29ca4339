import socket

import pytest

from packtrain import process
from packtrain.tracking import webhook
from packtrain_pipelines import pod
from tests.tracking.webhook_server import SECRET, listening


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "BACKOFF_SECONDS", (0, 0))
    monkeypatch.setattr(process, "unwind_on_sigterm", lambda: None)


@pytest.mark.parametrize(
    ("statuses", "posts", "warning"),
    [((503, 429), 3, ""), ((500,) * 9, 3, "status 500"), ((404,), 1, "status 404"), ((302,), 1, "status 302")],
)
def test_only_transient_errors_are_retried(statuses, posts, warning, capsys):
    with listening(*statuses) as notices:
        webhook.send({"a": 1})
    said = capsys.readouterr().err
    assert notices == [{"a": 1}] * posts and warning in said and bool(said) == bool(warning) and SECRET not in said


@pytest.mark.parametrize(
    ("scheme", "accepts", "warning"),
    [("http://", False, "ConnectionError"), ("http://", True, "did not answer"), ("", False, "no http or https URL")],
)
def test_a_webhook_that_is_down_hangs_or_is_mistyped_is_only_a_warning(scheme, accepts, warning, monkeypatch, capsys):
    monkeypatch.setattr(webhook, "TOTAL_TIMEOUT_SECONDS", 0.2 if accepts else 45)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if accepts:
            server.listen()
        monkeypatch.setenv(webhook.VARIABLE, f"{scheme}127.0.0.1:{server.getsockname()[1]}/{SECRET}")
        webhook.send({})
    said = capsys.readouterr().err
    assert warning in said and SECRET not in said


def test_the_exit_handler_reports_a_pod_that_never_started(tiny_recipe, tmp_path):
    with listening() as notices:
        pod.finish(str(tmp_path), "week-1", str(tiny_recipe))
    (notice,) = notices
    assert [notice[key] for key in ("event", "name", "run", "status")] == ["run", "desk", "week-1", "failed"]
    assert "`plan` did not finish" in notice["error"] and "never started" in notice["text"]


def test_the_exit_handler_reports_a_store_that_cannot_be_read(object_store):
    with listening() as notices:
        pod.finish("s3://no-such-bucket/x", "week-1", "s3://no-such-bucket/recipe.yaml", "bot")
    assert (notices[0]["name"], notices[0]["status"]) == ("bot", "failed") and "bucket" in notices[0]["error"]


def test_a_local_run_reports_its_failure_and_a_files_name_stays_text(packtrain):
    with listening() as notices:
        packtrain("run", "--data", "<!channel>.jsonl", status=2)
    assert "<!channel>" in notices[0]["error"] and "&lt;!channel&gt;" in notices[0]["text"]


def test_a_local_run_reports_a_bad_recipe(packtrain):
    with listening() as notices:
        packtrain("run", "--set=ppo.lk=1", status=2)
    assert notices[0]["status"] == "failed" and "lk" in notices[0]["error"]
