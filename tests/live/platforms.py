"""What a user does to a run through each platform's own tools."""

import json
import subprocess

from packtrain_pipelines.kubeflow.connection import Client, equals_filter
from tests.live.cluster import eventually, name_of


class Argo:
    def __init__(self, cluster):
        self.cluster, self.flags = cluster, ["--target=argo"]

    def id_in(self, link):
        return self.cluster.get("workflow", link.split()[-1])["metadata"]["uid"]

    def workflow(self, run_id):
        return next(each for each in self.cluster.get("workflows")["items"] if each["metadata"]["uid"] == run_id)

    def cancel(self, run_id):
        self.command("stop", run_id)

    def retry(self, run_id):
        self.command("retry", run_id)

    def delete(self, run_id):
        self.command("delete", run_id)

    def command(self, verb, run_id):
        name = name_of(self.workflow(run_id))
        subprocess.run(["argo", verb, f"--namespace={self.cluster.namespace}", name], check=True, capture_output=True)

    def runs_of(self, name):
        selector = f"--selector=workflows.argoproj.io/cron-workflow=packtrain-{name}"
        return [each["metadata"]["uid"] for each in self.cluster.get("workflows", selector)["items"]]

    def remove_all(self):
        for kind in ("cronworkflows", "workflows", "workflowtemplates"):
            for name in map(name_of, self.cluster.get(kind)["items"]):
                if name.startswith(f"packtrain-{self.cluster.prefix}"):
                    self.cluster.kubectl("delete", kind, name)


class Kubeflow:
    def __init__(self, cluster, host):
        self.cluster, self.host, self.flags = cluster, host, ["--target=kfp", f"--host={host}"]
        self.client = Client(host)
        self.namespace = cluster.namespace if self.client.get_kfp_healthz().multi_user else None

    def id_in(self, link):
        return link.rpartition("/")[2]

    def workflow(self, run_id):
        return eventually(lambda: self.cluster.get("workflows", f"--selector=pipeline/runid={run_id}")["items"])[0]

    def cancel(self, run_id):
        self.client.terminate_run(run_id)

    def retry(self, run_id):
        eventually(lambda: self.client.get_run(run_id).state == "FAILED")
        self.client.request("POST", f"v2beta1/runs/{run_id}:retry")

    def delete(self, run_id):
        self.client.delete_run(run_id)

    def experiment(self, name):
        return self.client.create_experiment(f"packtrain-{name}", namespace=self.namespace).experiment_id

    def schedules(self, name):
        return self._list("recurringruns", "recurringRuns", filter=equals_filter("display_name", f"packtrain-{name}"))

    def runs_of(self, name):
        return [run["run_id"] for run in self._list("runs", experiment_id=self.experiment(name))]

    def remove_all(self):
        ours = f"packtrain-{self.cluster.prefix}"
        for experiment in self._list("experiments"):
            if experiment["display_name"].startswith(ours):
                self._remove_experiment(experiment["experiment_id"])
        for pipeline_id, name in self._pipelines().items():
            if name.startswith("packtrain-"):
                self._remove_versions(pipeline_id, every_one=name.startswith(ours))

    def _remove_experiment(self, experiment_id):
        for schedule in self._list("recurringruns", "recurringRuns", experiment_id=experiment_id):
            self.client.delete_recurring_run(schedule["recurring_run_id"])
        for run in self._list("runs", experiment_id=experiment_id):
            self.client.delete_run(run["run_id"])  # with its Workflow, and so its pods and Jobs
        self.client.delete_experiment(experiment_id)

    def _remove_versions(self, pipeline_id, every_one):
        """`submit` adds to a pipeline that others may use too. The versions of these tests name their Secret."""
        path = f"v2beta1/pipelines/{pipeline_id}/versions"
        versions = self.client.request("GET", path, page_size=200).get("pipeline_versions", [])
        ours = [each for each in versions if every_one or self.cluster.prefix in json.dumps(each)]
        for version in ours:
            self.client.delete_pipeline_version(pipeline_id, version["pipeline_version_id"])
        if ours and ours == versions:
            self.client.delete_pipeline(pipeline_id)

    def _pipelines(self):
        return {each["pipeline_id"]: each["display_name"] for each in self._list("pipelines")}

    def _list(self, kind, key=None, **query):
        found = self.client.request("GET", f"v2beta1/{kind}", page_size=200, namespace=self.namespace, **query)
        return found.get(key or kind, [])
