"""A stand-in for what `make test-live` cannot ask of one KFP server: any version, several users, TLS and refusals.

It holds each request to KFP's published schema.
"""

import email
import gzip
import json
import re
import threading
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jsonschema

PREFIX = "/pipeline"
_IDS = {
    "pipelines": "pipeline_id",
    "pipeline_versions": "pipeline_version_id",
    "experiments": "experiment_id",
    "runs": "run_id",
    "recurring_runs": "recurring_run_id",
}


class Schema:
    def __init__(self, file):
        self.swagger = json.loads(gzip.decompress(file.read_bytes()), object_hook=self._tighten)

    @staticmethod
    def _tighten(node):
        if node.get("type") == "object" and "properties" in node:
            node.setdefault("additionalProperties", False)  # the server refuses unknown fields
        if node.get("format") == "int64":
            node["type"] = ["string", "integer"]  # and takes both of these
        return node

    def check(self, value, schema):
        jsonschema.Draft4Validator(schema | {"definitions": self.swagger["definitions"]}).validate(value)

    def check_request(self, method, path, query, body):
        parameters = next(
            methods[method].get("parameters", [])
            for pattern, methods in self.swagger["paths"].items()
            if method in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/:]+", pattern), path)
        )
        known = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "query"}
        assert query.keys() <= known.keys(), query
        assert all(value in known[name].get("enum", [value]) for name, value in query.items())
        assert all(name in query for name, parameter in known.items() if parameter.get("required"))
        for parameter in parameters:
            if parameter["in"] == "body":
                self.check(body, parameter["schema"])


class KfpServer(ThreadingHTTPServer):
    """Multi-user if it has a token. Then it wants that, and the namespace `team`."""

    def __init__(self, schema, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schema, self.token, self.run_states, self.on_run = schema, None, ["SUCCEEDED"], lambda run: None
        self.kept, self.requests, self.faults, self.reply = defaultdict(list), [], [], None
        self.health = {"tag_name": "2.17.0"}
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}{PREFIX}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, method, path, query, body):
        self.schema.check_request(method, path, query, body)
        self.requests.append((method, path, query))
        kind, _, rest = path.removeprefix("/apis/v2beta1/").replace("recurringruns", "recurring_runs").partition("/")
        if kind == "healthz":
            return self.health | {"multi_user": bool(self.token)}
        if rest.startswith("upload"):
            return self._upload(rest, query, body)
        if rest.endswith("/versions"):
            return self._list("pipeline_versions", query)
        if not rest:
            self._check_namespace(query if method == "get" else body)
            return self._list(kind, query) if method == "get" else self._create(kind, body)
        return self._act_on(method, kind, *rest.split(":"))

    def _check_namespace(self, given):
        assert not self.token or given.get("namespace") == "team" or given.get("experiment_id"), given
        assert self.token or not (given.get("namespace") and given.get("experiment_id")), given

    def _act_on(self, method, kind, identity, action=None):
        (item,) = (item for item in self.kept[kind] if item[_IDS[kind]] == identity)
        if method == "delete":
            self.kept[kind].remove(item)
        elif action:
            item["status"] = f"{action.upper()}D"
        elif kind == "runs":
            item["state"] = self.run_states.pop(0)
            item.setdefault("state_history", []).append({"state": item["state"]})
        return item

    def _list(self, kind, query):
        predicates = json.loads(query.get("filter") or "{}").get("predicates", ())
        assert all(predicate["operation"] in (1, "EQUALS") for predicate in predicates)
        found = [item for item in self.kept[kind] if all(item.get(p["key"]) == p["stringValue"] for p in predicates)]
        return {kind.replace("_runs", "Runs"): found} if found else {}

    def _create(self, kind, body):
        item = body | {_IDS[kind]: str(uuid.uuid4())} | ({"status": f"{body['mode']}D"} if "mode" in body else {})
        self.kept[kind].append(item)
        if kind == "runs":
            self.on_run(item)
        return item

    def _upload(self, what, query, file):
        kind = "pipelines" if what == "upload" else "pipeline_versions"
        if kind == "pipelines":
            self._check_namespace(query)
        assert query["name"] not in (item["display_name"] for item in self.kept[kind])
        return self._create(
            kind, {"display_name": query["name"], "pipeline_id": query.get("pipelineid"), "description": file.decode()}
        )


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.reply:
            return self._send(*self.server.reply)
        if self.server.token and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            return self._send(401, b"Unauthorized")
        if "/v1beta1/" in self.path:  # as a server that no longer has the older API
            return self._send(404, b"{}")
        url = urlsplit(self.path)
        try:
            request = (
                self.command.lower(),
                url.path.removeprefix(PREFIX),
                dict(parse_qsl(url.query)),
                self._body(content),
            )
            return self._send(200, json.dumps(self.server.answer(*request)).encode())
        except Exception as error:
            self.server.faults.append((self.path, error))
            return self._send(500, b"{}")

    do_GET = do_POST = do_DELETE = _handle

    def _body(self, content):
        if not self.headers.get("Content-Type", "").startswith("multipart"):
            return json.loads(content or "null")
        message = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + content)
        (part,) = message.get_payload()
        assert part.get_param("name", header="content-disposition") == "uploadfile"
        return part.get_payload(decode=True)

    def _send(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
