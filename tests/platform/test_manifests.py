import json
import os
import re
import socket
import subprocess
import urllib.request
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import s3fs
import yaml

from tests import servers
from tests.platform.waiting import eventually

MANIFESTS = Path(__file__).parents[2] / "manifests"
KEY = {"AWS_ACCESS_KEY_ID": "packtrain", "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex}


def rights(verbs, *resources):
    return {(verb, resource) for verb in verbs.split() for resource in resources}


EXECUTOR = rights("create patch", "workflowtaskresults.argoproj.io")
JOBS = (
    rights("create get list delete", "jobs.batch")
    | rights("create", "services")
    | rights("get list watch", "pods")
    | rights("get", "pods/log")
    | rights("list", "events")
    | rights("get", "workflows.argoproj.io")
)
LAUNCHER = rights("get", "configmaps/kfp-launcher", "secrets/mlpipeline-minio-artifact") | rights(
    "patch", "workflows.argoproj.io"
)
ARGO_SUBMITTER = (
    rights("create get list watch patch update", "workflows.argoproj.io")
    | rights("delete", "pods")
    | rights("get list", "workflowtemplates.argoproj.io")
    | rights("get list watch", "pods", "pods/log")
    | rights("create get patch update delete", "cronworkflows.argoproj.io")
)
KFP_SUBMITTER = (
    rights("create get list", *(f"{kind}.pipelines.kubeflow.org" for kind in ("pipelines", "experiments", "runs")))
    | rights("create get list enable disable delete", "jobs.pipelines.kubeflow.org")
    | rights("terminate retry", "runs.pipelines.kubeflow.org")
    | rights("use", "serviceaccounts/packtrain")
)


def build(folder):
    servers.require("kustomize")
    return subprocess.run(["kustomize", "build", folder], check=True, stdout=subprocess.PIPE, text=True).stdout


def granted(control_plane, namespace, user):
    """All that the user may do in the namespace beyond what anyone may, as `kubectl auth can-i --list` finds it."""

    def review(namespace, user):
        request = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectRulesReview",
            "spec": {"namespace": namespace},
        }
        answer = control_plane.kubectl(
            "create", f"--as={user}", "--validate=false", "--filename=-", "--output=json", text=json.dumps(request)
        )
        return {
            (verb, f"{resource}.{group}".rstrip(".") + f"/{name}".rstrip("/"))
            for rule in json.loads(answer)["status"]["resourceRules"]
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
        }

    return review(namespace, user) - review("elsewhere", "system:serviceaccount:elsewhere:default")


def can(control_plane, namespace, user, verb, resource):
    try:
        control_plane.kubectl("auth", "can-i", "--quiet", f"--namespace={namespace}", f"--as={user}", verb, resource)
    except RuntimeError as refusal:
        if str(refusal):  # a plain "no" is silent
            raise
        return False
    return True


def admit(control_plane, namespace, *, restricted=True):
    """A pod as the server would keep it: a large step, and a helper that requests nothing, like Argo's."""
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"image": "registry.example.com/any", "securityContext": context if restricted else {}}
    step = container | {"name": "main", "resources": {"requests": {"cpu": "4", "memory": "32Gi"}}}
    spec = {"serviceAccountName": "packtrain", "containers": [container | {"name": "wait"}, step]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "step", "namespace": namespace}, "spec": spec}
    return json.loads(
        control_plane.kubectl("create", "--dry-run=server", "--filename=-", "--output=json", text=json.dumps(pod))
    )


def add_quota(control_plane, namespace):
    control_plane.kubectl("create", "quota", "team", f"--namespace={namespace}", "--hard=cpu=8,memory=64Gi")
    eventually(lambda: control_plane.get("quota", "team", f"--namespace={namespace}")["status"].get("used"))


@pytest.mark.parametrize(
    ("overlay", "steps", "submitter"),
    [
        ("argo", EXECUTOR | JOBS, ARGO_SUBMITTER),
        ("trial", EXECUTOR | JOBS, ARGO_SUBMITTER),
        ("kubeflow", EXECUTOR | JOBS | LAUNCHER, KFP_SUBMITTER),
    ],
    ids=["argo", "trial", "kubeflow"],
)
def test_accounts_may_do_what_they_need_and_no_more(control_plane, install, overlay, steps, submitter):
    namespace = install(overlay)
    account = f"system:serviceaccount:{namespace}:packtrain"
    assert granted(control_plane, namespace, account) == steps
    assert granted(control_plane, "default", account) == set()
    assert granted(control_plane, namespace, f"system:serviceaccount:{namespace}:default") == set()

    assert granted(control_plane, namespace, "submitter") == set()
    binding = ["packtrain-submitter", f"--namespace={namespace}", "--role=packtrain-submitter", "--user=submitter"]
    control_plane.kubectl("create", "rolebinding", *binding)
    assert eventually(lambda: granted(control_plane, namespace, "submitter")) == submitter

    assert can(control_plane, namespace, account, "get", "secrets/mlpipeline-minio-artifact") == (overlay == "kubeflow")
    assert not can(control_plane, namespace, account, "get", "secrets/packtrain")
    assert not can(control_plane, namespace, "submitter", "get", "secrets/packtrain")


@pytest.mark.parametrize("overlay", ["argo", "trial"])
def test_an_overlay_keeps_to_the_namespace_packtrain_and_brings_no_secret(overlay):
    objects = list(yaml.safe_load_all(build(MANIFESTS / "overlays" / overlay)))
    assert {each["metadata"].get("namespace", each["metadata"]["name"]) for each in objects} == {"packtrain"}
    assert "Secret" not in {each["kind"] for each in objects}


def test_the_argo_namespace_admits_restricted_pods_only_also_under_a_quota(control_plane, install):
    namespace = install("argo")
    with pytest.raises(RuntimeError, match='violates PodSecurity "restricted'):
        admit(control_plane, namespace, restricted=False)
    add_quota(control_plane, namespace)
    helper, step = admit(control_plane, namespace)["spec"]["containers"]
    assert helper["resources"]["requests"].keys() == {"cpu", "memory"}
    assert "limits" not in step["resources"]


def test_the_kubeflow_overlay_adds_only_an_account_and_roles_of_its_own():
    objects = list(yaml.safe_load_all(build(MANIFESTS / "overlays/kubeflow")))
    assert {each["kind"] for each in objects} == {"ServiceAccount", "Role", "RoleBinding"}
    assert all(each["metadata"]["name"].startswith("packtrain") for each in objects)


def test_a_profile_with_a_quota_needs_the_default_requests(control_plane, install):
    namespace = install("kubeflow")
    add_quota(control_plane, namespace)
    with pytest.raises(RuntimeError, match="must specify cpu for: wait"):
        admit(control_plane, namespace)
    control_plane.kubectl("apply", f"--namespace={namespace}", f"--kustomize={MANIFESTS / 'quota'}")
    admit(control_plane, namespace)


def test_the_trials_pod_is_admitted_and_only_its_s3_port_is_offered(control_plane, install):
    within = f"--namespace={install('trial')}"
    service = control_plane.get("service", "object-store", within)["spec"]
    policy = control_plane.get("networkpolicy", "object-store", within)["spec"]
    (pod,) = eventually(lambda: control_plane.get("pods", within)["items"])
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    (container,) = pod["spec"]["containers"]
    (offered,) = service["ports"]
    port = {each["name"]: each["containerPort"] for each in container["ports"]}[offered["targetPort"]]
    assert {f"-s3.port={port}", "-s3.ip.bind=0.0.0.0", "-ip.bind=127.0.0.1"} <= set(container["args"])
    kubeflows = ({"app.kubernetes.io/part-of": "kubeflow-profile"}, {"kubernetes.io/metadata.name": "kubeflow"})
    let_in = [{"podSelector": {}}, *({"namespaceSelector": {"matchLabels": labels}} for labels in kubeflows)]
    assert policy["ingress"] == [{"from": let_in, "ports": [{"port": port, "protocol": "TCP"}]}]


class TrialServer:
    """The trial's container on the local `weed`. Only its folder, its ports and S3's address are replaced."""

    def __init__(self, folder, secret):
        servers.require("weed", "curl")
        objects = yaml.safe_load_all(build(MANIFESTS / "overlays/trial"))
        (deployment,) = (each for each in objects if each["kind"] == "Deployment")
        (self.container,) = deployment["spec"]["template"]["spec"]["containers"]

        flags = [f"-{part}.port{kind}" for part in ("s3", "master", "filer", "volume") for kind in ("", ".grpc")]
        with ExitStack() as held:
            ports = {
                flag: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for flag in flags
            }
        self.url = f"http://127.0.0.1:{ports['-s3.port']}"
        local = [f"-dir={folder}", "-s3.ip.bind=127.0.0.1", *(f"{flag}={port}" for flag, port in ports.items())]

        self.env = {"PATH": os.environ["PATH"]}
        for each in self.container["env"]:
            source = each.get("valueFrom", {}).get("secretKeyRef")
            value = {"packtrain": secret}[source["name"]][source["key"]] if source else each["value"]
            self.env[each["name"]] = value.replace("http://127.0.0.1:8333", self.url)
        self.log = folder / "log"
        with self.log.open("w") as log:
            command = [*self.container["command"], *self.container["args"], *local]  # of two flags, the last counts
            self.process = subprocess.Popen(command, cwd=folder, env=self.env, stdout=log, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def has_started(self):
        assert self.process.poll() is None, self.log.read_text()
        probe = self.container["startupProbe"]["exec"]["command"]
        return subprocess.run(probe, env=self.env, capture_output=True).returncode == 0

    def client(self, **credentials):
        return s3fs.S3FileSystem(endpoint_url=self.url, use_listings_cache=False, **credentials)


def test_the_trials_server_makes_a_bucket_that_only_its_key_opens(tmp_path):
    key, secret = KEY.values()
    with TrialServer(tmp_path, KEY) as server:
        eventually(server.has_started)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(server.url + server.container["readinessProbe"]["httpGet"]["path"]).close()

        owner = server.client(key=key, secret=secret)
        assert owner.ls("") == ["packtrain"]
        owner.pipe_file("packtrain/file", b"first", mode="create")
        with pytest.raises(OSError, match=r"(?i)pre-?condition"):
            owner.pipe_file("packtrain/file", b"second", mode="create")

        for credentials in ({"key": key, "secret": "wrong"}, {"key": "other", "secret": secret}, {"anon": True}):
            with pytest.raises(PermissionError):
                server.client(**credentials).cat_file("packtrain/file")
            with pytest.raises(PermissionError):
                server.client(**credentials).pipe_file("packtrain/file", b"third")
        assert owner.find("packtrain") == ["packtrain/file"]
        assert owner.cat_file("packtrain/file") == b"first"


@pytest.mark.parametrize("name", KEY)
def test_the_trials_server_does_not_start_with_an_empty_key(tmp_path, name):
    with TrialServer(tmp_path, KEY | {name: ""}) as server:
        assert server.process.wait(timeout=10) != 0
    assert f"{name}: is empty" in server.log.read_text()


def test_the_trials_image_is_the_version_that_is_tested():
    servers.require("weed")
    (tag,) = re.findall(r"image: \S+/seaweedfs:(\S+)", build(MANIFESTS / "overlays/trial"))
    assert tag in subprocess.run(["weed", "version"], capture_output=True, text=True).stdout.split()
