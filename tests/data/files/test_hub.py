import hashlib
import io
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import HfFileSystem, constants

from packtrain.data.files.resolve import can_change, content_id, find_files
from packtrain.errors import BadInput, Failure
from packtrain.store.location import Location

DATASET = "hf://datasets/owner/chats"
TOKEN = "hf_notToBeShown"
SUBSETS = """
configs:
- config_name: en
  data_files:
  - {split: train, path: [en/a.csv, ./en/b-*]}
  - {split: holdout, path: en/train.csv}
- {config_name: 2.10, data_files: "fr/**"}
- {config_name: de, data_dir: "de [1]"}
- {config_name: de-all, data_dir: "de [1]", data_files: "*.csv"}
"""


def dataset(folder, names, card="license: mit"):
    folder = Location.of(folder)
    for name in names:
        (folder / name).write(b"")
    if card:
        (folder / "README.md").write(f"---\n{card}\n---\n# Chats\n\n---\nNot: [YAML\n".encode())
    return folder


def found(folder, **choice):
    return [file.path.removeprefix(f"{folder.path}/") for file in find_files(str(folder), **choice)]


@pytest.mark.parametrize(
    ("train", "others"),
    [
        (["a.csv", "b/contest.csv"], []),
        (["my_train_file.csv", "train1.csv", "training.csv"], ["eval.csv", "dev.csv", "trainer.csv"]),
        (["data/train/test.csv", "en-train/a.csv"], ["data/test/train.csv", "train.csv"]),
        (["data/train-00000-of-00001-b42a.parquet"], ["data/train_sft-00000-of-00001.parquet", "all_train.jsonl.gz"]),
        (["train.parquet"], ["train.jsonl", "train.csv"]),
        (["a.jsonl", "b.jsonl.gz"], ["a.jsonl.gz", "sample.parquet"]),
    ],
)
def test_names_tell_which_files_are_for_training(tmp_path, train, others):
    assert found(dataset(tmp_path, train + others)) == train


@pytest.mark.parametrize("prefix", ["data/", ""])
def test_shards_need_no_card(tmp_path, prefix):
    train, test = (f"{prefix}{split}-00000-of-00001.parquet" for split in ("train", "test"))
    folder = dataset(tmp_path, [train, test], card=None)
    assert (found(folder), found(folder, split="test")) == ([train], [test])


def test_an_absent_split_lists_those_that_there_are(tmp_path):
    folder = dataset(tmp_path, [f"data/{split}-00000-of-00001.parquet" for split in ("train_sft", "test_sft")])
    with pytest.raises(BadInput, match="no split `train`: set `split` to one of `test_sft`, `train_sft`"):
        found(folder)
    assert found(folder, split="train_sft") == ["data/train_sft-00000-of-00001.parquet"]


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_card_declares_subsets_and_splits(request, tmp_path, on_s3):
    names = ["en/a.csv", "en/b-1.csv", "en/train.csv", "fr/x/a.csv", "fr/a.png", "de [1]/train.csv", "de [1]/dev.csv"]
    folder = dataset(request.getfixturevalue("bucket") if on_s3 else tmp_path, names, SUBSETS)
    assert found(folder, subset="en") == ["en/a.csv", "en/b-1.csv"]
    assert found(folder, subset="en", split="holdout") == ["en/train.csv"]
    assert found(folder, subset="2.10") == ["fr/x/a.csv"]
    assert found(folder, subset="de", split="validation") == ["de [1]/dev.csv"]
    assert found(folder, subset="de-all") == ["de [1]/dev.csv", "de [1]/train.csv"]
    for choice, message in [
        ({}, "no default: set `subset` to one of `2.10`, `de`, `de-all`, `en`"),
        ({"subset": "it"}, "no subset `it`: set `subset` to one of `2.10`"),
        ({"subset": "en", "split": "test"}, "one of `holdout`, `train`"),
    ]:
        with pytest.raises(BadInput, match=message):
            found(folder, **choice)


@pytest.mark.parametrize(
    "configs",
    [
        "{config_name: only, data_files: b.csv}",
        "{config_name: a, data_files: a.csv}, {config_name: default, data_files: {train: b.csv}}",
        "{config_name: a, data_files: a.csv, default: false}, {config_name: b, data_files: b.csv, default: true}",
    ],
)
def test_the_default_subset(tmp_path, configs):
    assert found(dataset(tmp_path, ["a.csv", "b.csv"], f"configs: [{configs}]")) == ["b.csv"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("data_files: ../outside.csv", "leads outside"),
        ("data_files: 'a/../../*.csv'", "leads outside"),
        ("data_files: /outside.csv", "leads outside"),
        ("data_files: 'memory://outside.csv'", "leads outside"),
        ("data_dir: ..", "leads outside"),
        ("data_files: [a.csv, absent.csv]", "absent.csv, which is not there"),
        ("data_files: '*.parquet'", "has no JSON"),
        ("data_files: '**.csv'", "inside a name"),
        ("data_files: [{split: train}]", "malformed"),
        ("data_files: [{split: train, path: {a: b}}]", "malformed"),
        ("data_dir: [a]", "malformed"),
        ("data_files: [", "not valid YAML"),
    ],
)
def test_a_bad_card_is_refused(tmp_path, config, message):
    (tmp_path / "outside.csv").touch()
    with pytest.raises(BadInput, match=message):
        found(dataset(tmp_path / "chats", ["a.csv"], f"configs: [{{config_name: a, {config}}}]"))


class Hub(ThreadingHTTPServer):
    """The hub's routes for a revision, a listing and a download, for one dataset."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequest)
        self.commits, self.branches, self.downloads = {}, {}, []
        self.refusals = {}  # route → status and error code

    def push(self, files, branch="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit], self.branches[branch] = files, commit
        return commit


class HubRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = re.fullmatch(r"(?:/api)?/datasets/owner/chats(?:/(\w+)/([^/]+)/?(.*))?", urlsplit(self.path).path)
        if not asked:
            return self.refuse(401, "RepoNotFound")
        route, revision, path = asked[1] or "revision", unquote(asked[2] or "main"), unquote(asked[3] or "")
        commit = self.server.branches.get(revision, revision)
        if route in self.server.refusals:
            return self.refuse(*self.server.refusals[route])
        if commit not in self.server.commits:
            return self.refuse(404, "RevisionNotFound")
        return getattr(self, route)(commit, path)

    def revision(self, commit, _path):
        self.reply(json.dumps({"id": "owner/chats", "sha": commit}).encode())

    def tree(self, commit, path):
        files = self.server.commits[commit]
        entries = {str(folder): {"type": "directory", "oid": "0"} for name in files for folder in parents(name)}
        if path and path not in entries:
            return self.refuse(404, "EntryNotFound")
        entries |= {name: file_entry(name, content) for name, content in files.items()}
        depth = None if "recursive=true" in self.path.lower() else 1
        names = [name for name in entries if PurePosixPath(path) in parents(name)[:depth]]
        return self.reply(json.dumps([entries[name] | {"path": name} for name in names]).encode())

    def resolve(self, commit, path):
        self.server.downloads.append(path)
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        self.reply(self.server.commits[commit][path][int(first) : int(last) + 1 if last else None])

    def refuse(self, status, code):
        self.reply(b"", status, {"X-Error-Code": code, "X-Error-Message": f"No, {self.headers['Authorization']}"})

    def reply(self, content, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def parents(name):
    return list(PurePosixPath(name).parents)


def file_entry(name, content):
    entry = {"type": "file", "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
    large = {"size": len(content), "oid": hashlib.sha256(content).hexdigest(), "pointerSize": 130}
    return entry | ({"lfs": large} if name.endswith(".parquet") else {})


def point_client_at(port, monkeypatch):
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda _: None)  # between the client's retries
    monkeypatch.setenv("HF_TOKEN", TOKEN)


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_client_at(server.server_port, monkeypatch)
        yield server
        server.shutdown()
    HfFileSystem.clear_instance_cache()


def in_a_later_step(file):
    HfFileSystem.clear_instance_cache()
    return Location.of(str(file))


def test_a_file_stays_the_same_when_its_branch_moves(hub):
    commit = hub.push({"train.jsonl": b"old", "test.jsonl": b"held out"})
    [file] = find_files(DATASET)
    assert str(file) == f"{DATASET}@{commit}/train.jsonl"
    hub.push({"train.jsonl": b"newer"})
    assert [file.read() for file in find_files(DATASET)] == [b"newer"]
    later = in_a_later_step(file)
    assert (later.read(), later.size(), can_change(later)) == (b"old", 3, False)
    assert later.checksum() == hashlib.sha256(b"old").hexdigest()
    assert can_change(Location.of(f"{DATASET}/train.jsonl"))


@pytest.mark.parametrize(
    ("ending", "names"),
    [
        ("@v1/", ["a/train.csv", "b [1]/train.csv"]),
        ("@v1/a", ["a/train.csv"]),
        ("@v1/b [1]/*.csv", ["b [1]/train.csv"]),
        ("@refs/pr/3/*/te?t.csv", ["a/test.csv"]),
        ("@my%2Fbranch/a/test.csv", ["a/test.csv"]),
    ],
)
def test_revisions_paths_and_globs(hub, ending, names):
    for branch in ("v1", "refs/pr/3", "my/branch"):
        commit = hub.push({"a/train.csv": b"1", "a/test.csv": b"2", "b [1]/train.csv": b"3"}, branch)
    assert [str(file) for file in find_files(DATASET + ending)] == [f"{DATASET}@{commit}/{name}" for name in names]


def test_a_card_on_the_hub_is_followed(hub):
    hub.push({"README.md": f"---{SUBSETS}---".replace("\n", "\r\n").encode(), "fr/a.csv": b"fr", "en/a.csv": b"en"})
    assert [file.read() for file in find_files(DATASET, subset="2.10")] == [b"fr"]


def test_an_archive_on_the_hub_is_pinned(hub):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("a.csv", "old")
    hub.push({"x.zip": content.getvalue()})
    [file] = find_files(f"zip://*.csv::{DATASET}/x.zip")
    hub.push({})
    assert in_a_later_step(file).read() == b"old"


def test_content_is_known_without_a_download(hub):
    hub.push({"a.parquet": b"large", "b.csv": b"small", "c.csv": b"old"})
    before = [content_id(in_a_later_step(file)) for file in find_files(f"{DATASET}/*")]
    hub.push({"a.parquet": b"large", "b.csv": b"small", "c.csv": b"new"})
    after = [content_id(file) for file in find_files(f"{DATASET}/*")]
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, True, False]
    assert before[0] == hashlib.sha256(b"large").hexdigest()
    assert all(re.fullmatch("[0-9a-f]{64}", identity) for identity in after)
    assert not hub.downloads


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("hf://datasets/owner/other", "no such repository"),
        (f"{DATASET}@v9", "no such revision"),
        (f"{DATASET}/absent/a.csv", "no data at"),
        ("hf://owner/chats", "write hf://datasets/OWNER/NAME"),
        ("hf://datasets/chats", "write hf://datasets/OWNER/NAME"),
        ("hf://datasets/owner/*", "check the name"),
        (f"hf://me:{TOKEN}@datasets/owner/chats", "holds a password"),
    ],
)
def test_a_wrong_uri_is_bad_input(hub, uri, message):
    hub.push({"a.csv": b"1"})
    with pytest.raises(BadInput, match=message) as raised:
        find_files(uri)
    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize("route", ["revision", "tree", "resolve"])
@pytest.mark.parametrize(
    ("status", "code", "message", "exit_status"),
    [(403, "GatedRepo", "gated", 2), (403, "", "HTTP 403", 2), (503, "", "HTTP 503", 1), (429, "", "HTTP 429", 1)],
)
def test_a_refusal_is_one_sentence_at_any_time(hub, route, status, code, message, exit_status):
    hub.push({"a.csv": b"1"})
    [file] = find_files(DATASET)
    hub.refusals[route] = (status, code)
    for work in (lambda: in_a_later_step(file).checksum(), lambda: find_files(DATASET)[0].read()):
        HfFileSystem.clear_instance_cache()
        with pytest.raises(Failure, match=message) as raised:
            work()
        assert raised.value.exit_status == exit_status
        assert not re.search(rf"{TOKEN}|\n|\. ", str(raised.value))


def test_a_readers_own_error_is_not_put_down_to_the_hub(hub):
    hub.push({"a.csv": b"1"})
    with pytest.raises(OSError, match="not gzip"), find_files(DATASET)[0].open():
        raise OSError("not gzip")


def test_a_hub_that_is_down_may_come_back(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_client_at(closed.getsockname()[1], monkeypatch)
        with pytest.raises(Failure, match="check the network") as raised:
            find_files(DATASET)
    assert raised.value.exit_status == 1


def test_a_page_in_place_of_the_hubs_answer_is_told(hub):
    hub.refusals["revision"] = (200, "")
    with pytest.raises(BadInput, match="Hub did not give"):
        find_files(DATASET)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(BadInput, match="HF_HUB_OFFLINE is set"):
        find_files(DATASET)


def test_only_a_hub_dataset_needs_the_datasets_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets.data_files", None)
    assert found(dataset(tmp_path, ["train.csv", "test.csv"], card=None)) == ["train.csv"]
    with pytest.raises(BadInput, match="pip install 'datasets"):
        found(dataset(tmp_path, []))


def test_a_split_name_that_the_hub_refuses_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"no valid splits .*my-train"):
        found(dataset(tmp_path, ["data/my-train-00000-of-00001.parquet"]))


def test_resolving_runs_no_script_writes_no_cache_and_imports_no_torch(tmp_path):
    folder = dataset(tmp_path / "chats", ["train.csv", "test.csv"])
    (folder / "chats.py").write(b"raise SystemExit('ran')")
    program = (
        "import sys; from packtrain.data.files.resolve import find_files\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and sys.exit(event))\n"
        f"assert len(find_files({str(folder)!r})) == 1 and 'datasets' in sys.modules and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"HF_HOME": str(tmp_path / "cache")}, check=True)
    assert not (tmp_path / "cache").exists()
