"""The namespace, through kubectl."""

import json
import subprocess
import uuid

from packtrain_pipelines.cluster.pod_spec import CONTAINER_SECURITY, POD_SECURITY
from tests.platform import waiting

LABEL = "packtrain/live-test"
_RECEIVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass

HTTPServer(("", 8080), Handler).serve_forever()
"""


def eventually(look):
    """Long enough for a node to be added, and to pull the image."""
    return waiting.eventually(look, seconds=1200, pause=5)


class Cluster:
    def __init__(self, namespace, prefix):
        self.namespace, self.prefix = namespace, prefix

    def kubectl(self, *arguments, text=None):
        command = ["kubectl", f"--namespace={self.namespace}", *arguments]
        return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def create(self, item):
        item["metadata"].setdefault("labels", {})[LABEL] = self.prefix
        return json.loads(self.kubectl("create", "--filename=-", "--output=json", text=json.dumps(item)))

    def signal(self, pod, name, process):
        """`process` is 1 for the container's first, which is all that a kubelet signals, or -1 for all the others."""
        self.shell(pod, f"kill -{name} {process}")

    def shell(self, pod, line):
        """Its status is not checked, since the container may end before the shell does."""
        command = ["kubectl", f"--namespace={self.namespace}", "exec", name_of(pod), "--container=main", "--"]
        return subprocess.run([*command, "sh", "-c", line], capture_output=True, text=True).stdout

    def evict(self, pod):
        """As a drain does."""
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}})
        path = f"/api/v1/namespaces/{self.namespace}/pods/{name_of(pod)}/eviction"
        self.kubectl("create", f"--raw={path}", "--filename=-", text=eviction)

    def log(self, pod):
        return self.kubectl("logs", name_of(pod), "--container=main")

    def remove_all(self):
        self.kubectl("delete", "pods,secrets", f"--selector={LABEL}={self.prefix}", "--grace-period=1")


class Webhook:
    """A pod that prints what is posted to it, and a Secret with its address."""

    def __init__(self, cluster, image, pull_secrets):
        self.cluster, self.name = cluster, f"{cluster.prefix}-webhook-{uuid.uuid4().hex[:4]}"
        amounts = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"}}
        main = {"name": "main", "image": image, "command": ["python3", "-c", _RECEIVER], "resources": amounts}
        spec = {
            "securityContext": POD_SECURITY,
            "imagePullSecrets": [{"name": name} for name in pull_secrets],
            "containers": [main | {"securityContext": CONTAINER_SECURITY}],
        }
        metadata = {"name": self.name, "annotations": {"sidecar.istio.io/inject": "false"}}
        self.pod = cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        address = eventually(lambda: cluster.get("pod", self.name)["status"].get("podIP"))
        url = {"PACKTRAIN_WEBHOOK": f"http://{address}:8080/"}
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.name}, "stringData": url})

    def notices(self, run):
        return [
            notice for notice in map(json.loads, self.cluster.log(self.pod).splitlines()) if notice["run"] == run.id
        ]


def name_of(item):
    return item["metadata"]["name"]
