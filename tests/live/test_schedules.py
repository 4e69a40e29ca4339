import json
import subprocess

from tests.live.cluster import eventually


def schedule(trial, recipe, *arguments):
    return trial.packtrain("schedule", *arguments, recipe=recipe)


def test_a_schedule_fires_twice_under_its_service_account_and_never_overlaps(trial, webhook):
    recipe = trial.uploaded_recipe("pipeline=sft")
    every_minute = ("--cron=* * * * *", "--until=prepare")
    assert schedule(trial, recipe, *every_minute).startswith("Created")
    assert schedule(trial, recipe, *every_minute).startswith("Kept")
    eventually(lambda: len(trial.platform.runs_of(trial.name)) >= 2)
    schedule(trial, recipe, "--pause")

    runs = [trial.adopt(run).ends("Succeeded") for run in trial.platform.runs_of(trial.name)]
    first, second, *_ = sorted(runs, key=lambda run: run.workflow["status"]["startedAt"])
    assert first.workflow["status"]["finishedAt"] <= second.workflow["status"]["startedAt"]
    assert [run.summary["steps"]["prepare"]["reused"] for run in (first, second)] == [False, True]
    assert [notice["status"] for run in (first, second) for notice in webhook.notices(run)] == ["succeeded"] * 2
    wanted = trial.cluster_settings["service_account"]
    assert {pod["spec"]["serviceAccountName"] for pod in second.own_pods("plan")} == {wanted}

    trial.close()  # while it can: KFP 2.15 deletes a schedule's Workflows with it
    eventually(lambda: subprocess.run(trial.command("schedule", "--delete", recipe=recipe)).returncode == 0)


def test_a_schedule_that_was_posted_from_a_file_is_paused_resumed_changed_and_deleted(trial, kubeflow):
    recipe, file = trial.uploaded_recipe("pipeline=sft"), trial.folder / "schedule.json"
    schedule(trial, recipe, "--cron=0 2 29 2 *", f"--output={file}")
    body = json.loads(file.read_text()) | {"experiment_id": kubeflow.experiment(trial.name)}
    kubeflow.client.request("POST", "v2beta1/recurringruns", body)
    schedule(trial, recipe, "--pause")
    (paused,) = kubeflow.schedules(trial.name)
    schedule(trial, recipe, "--resume")
    (resumed,) = kubeflow.schedules(trial.name)
    assert (paused["status"], resumed["status"]) == ("DISABLED", "ENABLED")
    assert resumed["pipeline_spec"]["platform_spec"] == paused["pipeline_spec"]["platform_spec"]
    assert resumed["runtime_config"]["parameters"] == body["runtime_config"]["parameters"]

    assert schedule(trial, recipe, "--cron=0 3 29 2 *").startswith("Updated")
    assert [each["trigger"]["cron_schedule"]["cron"] for each in kubeflow.schedules(trial.name)] == ["0 0 3 29 2 *"]
    schedule(trial, recipe, "--delete")
    assert not kubeflow.schedules(trial.name)
