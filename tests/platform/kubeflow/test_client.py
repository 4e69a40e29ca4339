"""`submit` and `schedule` for KFP, through the official client."""

import json
import socket
import threading
from pathlib import Path

import kfp
import pytest

from packtrain.errors import BadInput
from packtrain.runtime.execute import StepResult
from packtrain.runtime.run_status import RunStatus, Summary
from packtrain.store.location import Location
from packtrain_pipelines.kubeflow import connection
from packtrain_pipelines.recipes import load_recipe
from packtrain_pipelines.submission import waiting
from packtrain_pipelines.submission.parameters import RunParameters
from tests.platform.kubeflow.kfp_server import KfpServer, Schema
from tests.servers.proxy import self_signed

TOKEN = "hunter2-hunter2"
WHAT = ("--data", "s3://packtrain/pairs.jsonl", "--store", "s3://packtrain/store")


@pytest.fixture(scope="module")
def schema(assets):
    return Schema(assets / "schemas/kfp_api_single_file.swagger.json.gz")


@pytest.fixture
def server(schema, monkeypatch, tmp_path, object_store):
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "context.json"))
    with KfpServer(schema) as server:
        yield server
        server.shutdown()
    assert not server.faults


@pytest.fixture
def kubeflow(packtrain, server, cluster_file, monkeypatch):
    """Commands for a multi-user Kubeflow."""
    server.token = TOKEN
    monkeypatch.setenv("PACKTRAIN_KFP_TOKEN", f"{TOKEN}\n")
    where = ("--target", "kfp", "--host", f"{server.url}/#/runs", "--cluster", cluster_file(namespace="team"))
    return lambda *arguments, **options: packtrain(*arguments, *where, **options)


def test_submit_uploads_a_version_once_and_prints_each_runs_link(kubeflow, server):
    printed = [kubeflow("submit", *WHAT, "--set", f"seed={seed}") for seed in (1, 2)]
    (version,) = server.kept["pipeline_versions"]
    for seed, (result, run) in enumerate(zip(printed, server.kept["runs"], strict=True), 1):
        assert result.stdout == f"Run:    {server.url}/?ns=team#/runs/details/{run['run_id']}\n"
        assert run["pipeline_version_reference"]["pipeline_version_id"] == version["pipeline_version_id"]
        assert run["runtime_config"]["parameters"]["settings"] == f"seed={seed}"
        assert TOKEN not in result.output


def test_a_standalone_kfp_needs_no_namespace_and_a_new_cluster_file_is_a_new_version(packtrain, server, cluster_file):
    for retries in (1, 2):
        packtrain("submit", *WHAT, "--target", "kfp", "--host", server.url, "--cluster", cluster_file(retries=retries))
    assert [len(server.kept[kind]) for kind in ("pipelines", "pipeline_versions", "runs")] == [1, 2, 2]
    assert not any("namespace" in query for _, _, query in server.requests)


def test_a_local_recipe_its_data_and_its_model_reach_the_pods_through_the_store(kubeflow, server, tiny_recipe, bucket):
    uploads = [kubeflow("submit", tiny_recipe, "--store", bucket).stderr.count("Uploading") for _ in range(2)]
    assert uploads[0] > 3 and uploads[1] == 0
    form = RunParameters.unescaped(**server.kept["runs"][0]["runtime_config"]["parameters"])
    local, sent = load_recipe(str(tiny_recipe)), form.load_recipe()
    assert all(uri.startswith(f"{bucket}/uploads/") for uri in (form.recipe, sent.model, *(s.uri for s in sent.data)))
    assert (sent.name, sent.ppo, sent.sft) == (local.name, local.ppo, local.sft)
    for here, there in zip(local.data, sent.data, strict=True):
        assert (here.use, Path(here.uri).read_bytes()) == (there.use, Location.of(there.uri).read())


@pytest.mark.parametrize(
    ("health", "fields"),
    [
        ({"tag_name": "2.15.0"}, set()),
        ({"apiServerTagName": "2.16.1"}, {"securityContext"}),
        ({"tag_name": "v2.17.0-rc.1"}, {"securityContext", "pipelineConfig"}),
        ({"tag_name": "2.18.0"}, {"securityContext", "pipelineConfig", "policy:"}),
        ({"tag_name": "3.0.0"}, {"securityContext", "pipelineConfig", "policy:"}),
        ({"tag_name": "unknown"}, set()),
    ],
)
def test_a_server_gets_what_its_own_version_offers_whatever_the_cluster_file_says(
    kubeflow, server, cluster_file, health, fields
):
    server.health = health
    cluster_file(namespace="team", kfp_version="2.17")
    kubeflow("submit", "sft", *WHAT)
    (version,) = server.kept["pipeline_versions"]
    assert {
        field for field in ("securityContext", "pipelineConfig", "policy:") if field in version["description"]
    } == fields


def test_a_server_that_is_too_old_is_sent_nothing(kubeflow, server):
    server.health = {"tag_name": "2.14.3"}
    assert "is 2.14.3: packtrain needs 2.15 or later" in kubeflow("submit", *WHAT, status=2).stderr
    assert not server.kept["pipelines"]


@pytest.mark.parametrize(("tag", "in_package"), [("2.16.1", True), ("2.17.0", False)])
def test_a_schedules_account_is_in_its_package_only_where_the_server_ignores_it(
    kubeflow, server, cluster_file, tag, in_package
):
    server.health = {"tag_name": tag}
    cluster_file(namespace="team", service_account="own-account")
    kubeflow("schedule", "sft", *WHAT, "--cron", "@weekly")
    assert ("own-account" in server.kept["pipeline_versions"][0]["description"]) == in_package


@pytest.mark.parametrize(
    ("states", "status", "said"),
    [(["SUCCEEDED"], 0, "succeeded"), (["FAILED"], 1, "failed"), (["CANCELING", "FAILED"], 1, "was cancelled")],
)
def test_wait_exits_with_the_runs_result(kubeflow, server, states, status, said):
    server.run_states = ["PENDING", "RUNNING", *states]
    assert f"The run {said}" in kubeflow("submit", *WHAT, "--wait", status=status).output
    assert not server.run_states


@pytest.mark.parametrize(
    ("reply", "said"),
    [(b'{"code": 5, "message": "Run not found"}', "was cancelled"), (b"no route", "is followed no longer")],
)
def test_wait_tells_a_deleted_run_from_an_ingress_without_its_server(kubeflow, server, monkeypatch, reply, said):
    monkeypatch.setattr(waiting, "OUTAGE_SECONDS", 0)
    server.on_run = lambda _run: setattr(server, "reply", (404, reply))
    assert said in kubeflow("submit", *WHAT, "--wait", status=1).output


def test_wait_shows_progress_once_and_outlasts_its_token(kubeflow, server, bucket, monkeypatch):
    def on_run(run):
        folder = Location.of(bucket) / "runs" / run["run_id"]
        RunStatus(folder).note_progress("sft", "running. sft: 5/10")
        server.token = "another"
        summary = Summary(status="succeeded", steps={"sft": StepResult(uri="adapter", reused=False, metrics={})})
        threading.Timer(1, summary.save, [folder]).start()

    server.on_run = on_run
    result = kubeflow("submit", *WHAT, "--store", bucket, "--wait")
    assert result.stderr.count("sft: running. sft: 5/10") == result.stderr.count("through the store") == 1
    assert result.stdout.endswith("Output of sft: adapter\n")


def test_a_token_command_is_run_again_for_a_new_token(kubeflow, server, monkeypatch):
    def on_run(_run):
        server.token = "the-next"
        Path("token").write_text(server.token)

    Path("token").write_text(f"{TOKEN}\n")
    server.on_run = on_run
    monkeypatch.setattr(connection, "_TOKEN_SECONDS", 0)
    monkeypatch.setenv("PACKTRAIN_KFP_TOKEN_COMMAND", "cat token")
    assert "refused" not in kubeflow("submit", *WHAT, "--wait").output
    monkeypatch.setenv("PACKTRAIN_KFP_TOKEN_COMMAND", f"absent-{TOKEN}")
    said = kubeflow("submit", *WHAT, status=2).output
    assert "PACKTRAIN_KFP_TOKEN_COMMAND cannot be run" in said and TOKEN not in said


def test_a_private_authority_is_trusted_once_it_is_named(packtrain, schema, server, monkeypatch):
    tls = self_signed(Path.cwd())
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    with KfpServer(schema, tls) as private:
        submit = ("submit", "sft", *WHAT, "--target", "kfp", "--host", private.url)
        assert "name its certificate in SSL_CERT_FILE" in packtrain(*submit, status=2).stderr
        monkeypatch.setenv("SSL_CERT_FILE", "ca")
        packtrain(*submit)
        private.shutdown()
    assert len(private.kept["runs"]) == 1


def test_wait_tells_the_bad_input_that_a_pod_found(kubeflow, server, bucket):
    def on_run(run):
        run_status = RunStatus(Location.of(bucket) / "runs" / run["run_id"])
        run_status.note("plan", BadInput("Mend it."))
        run_status.summarize().save(run_status.run_folder)

    server.run_states, server.on_run = ["FAILED"], on_run
    assert kubeflow("submit", *WHAT, "--store", bucket, "--wait", status=2).stderr.endswith(
        "The run failed. Mend it.\n"
    )


def test_a_schedule_is_made_kept_updated_paused_and_deleted(kubeflow, server):
    def state():
        return [(item["trigger"]["cron_schedule"]["cron"], item["status"]) for item in server.kept["recurring_runs"]]

    assert kubeflow("schedule", *WHAT, "--cron", "0 2 * * 0").stdout.startswith("Created")
    (made,) = server.kept["recurring_runs"]
    assert (made["max_concurrency"], made["no_catchup"], state()) == ("1", True, [("0 0 2 * * 0", "ENABLED")])
    assert kubeflow("schedule", *WHAT, "--cron", "0 2 * * SUN").stdout.startswith("Kept")
    kubeflow("schedule", "--pause")
    assert "paused" in kubeflow("schedule", *WHAT, "--cron", "0 2 * * 0", "--timezone", "Asia/Tokyo").stdout
    assert state() == [("0 0 17 * * 6", "DISABLED")]
    (paused,) = server.kept["recurring_runs"]
    kubeflow("schedule", "--resume")
    assert state() == [("0 0 17 * * 6", "ENABLED")]
    (resumed,) = server.kept["recurring_runs"]  # a new one, which has missed no time
    assert {key for key in paused if paused[key] != resumed[key]} == {"recurring_run_id", "mode", "status"}
    kubeflow("schedule", "--delete")
    assert state() == [] and server.requests[-1][2] == {"propagation_policy": "ORPHAN"}
    assert "There is no schedule" in kubeflow("schedule", "--pause", status=2).stderr


def test_a_schedule_is_not_replaced_while_its_run_is_in_progress(kubeflow, server):
    kubeflow("schedule", *WHAT, "--cron", "0 2 * * 0")
    (old,) = server.kept["recurring_runs"]
    server.kept["runs"].append({"display_name": "x", "recurring_run_id": old["recurring_run_id"], "state": "RUNNING"})
    assert "is in progress" in kubeflow("schedule", *WHAT, "--cron", "0 3 * * 0", status=1).stderr
    server.health = {"tag_name": "2.15.0"}  # which would delete the run with its schedule
    assert "is in progress" in kubeflow("schedule", "--delete", status=1).stderr
    assert server.kept["recurring_runs"] == [old]


def test_a_schedule_in_a_file_is_a_valid_request(kubeflow, server, schema):
    kubeflow("schedule", *WHAT, "--cron", "30 2 * * 7", "-o", "schedule.json")
    body = json.loads(Path("schedule.json").read_text())
    schema.check_request("post", "/apis/v2beta1/recurringruns", {}, body)
    assert body["trigger"]["cron_schedule"]["cron"] == "0 30 2 * * 0" and not server.requests


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        ((401, b"no"), 2, "set PACKTRAIN_KFP_TOKEN"),
        ((200, b"<html>Log in</html>"), 2, "is no KFP API"),
        ((404, b"<html>"), 1, "status 404: check --host"),
        ((403, b"<html>"), 2, "set PACKTRAIN_KFP_TOKEN"),
        ((403, b"RBAC: access denied"), 2, "refused the request (RBAC: access denied)."),
        (
            (403, json.dumps({"message": "Failed: " * 99 + "the account is not allowed"}).encode()),
            2,
            "is not allowed).",
        ),
        ((400, b'{"error_message": "unknown template format"}'), 2, "(unknown template format)"),
    ],
)
def test_a_refusal_is_one_sentence(kubeflow, server, cluster_file, reply, status, message):
    cluster_file(namespace="team", image="example.com/packtrain:1")
    server.reply = reply
    (line,) = kubeflow("submit", *WHAT, status=status).output.splitlines()
    assert message in line and TOKEN not in line


def test_a_server_that_is_down_is_one_sentence(packtrain):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = packtrain("submit", *WHAT, "--target", "kfp", "--host", host, status=1)
    assert result.output == f"Error: Kubeflow Pipelines at {host} cannot be reached: check --host and the network.\n"
