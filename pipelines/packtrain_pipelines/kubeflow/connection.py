"""Connects to a KFP server through its official client, and handles its TLS, bearer token, version and errors."""

import io
import json
import logging
import os
import re
import shlex
import ssl
import subprocess
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import kfp
from kfp.client import TokenCredentialsBase
from kfp_server_api import ApiException, V2beta1GetHealthzResponse
from urllib3.exceptions import HTTPError, SSLError

from packtrain.errors import BadInput, Failure, first_line
from packtrain.progress import say, waiting

TOKEN = "PACKTRAIN_KFP_TOKEN"
TOKEN_COMMAND = "PACKTRAIN_KFP_TOKEN_COMMAND"
OLDEST_MINOR = 15
TIMEOUT = (10, 60)

_GRPC_NOT_FOUND = 5
_TOKEN_SECONDS = 300  # half of the shortest life that Kubernetes gives one


class Client(kfp.Client):  # type: ignore[misc]
    def __init__(self, host: str) -> None:
        command, token = (os.environ.get(name, "").strip() for name in (TOKEN_COMMAND, TOKEN))
        auth = {"credentials": _TokenFromCommand(command)} if command else {"existing_token": token or None}
        # Trust the machine's CAs or SSL_CERT_FILE's, where the client would trust only the public ones.
        ca_bundle = os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
        super().__init__(host or None, ssl_ca_cert=ca_bundle, **auth)

    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """The client's own takes a refused token for a server that is down, and a login page for an answer."""
        return V2beta1GetHealthzResponse(multi_user=self._health().get("multi_user", False))

    def version(self) -> str:
        """Return the server's version, as the cluster file's `kfp_version` would."""
        health = self._health()
        tag = str(health.get("tag_name") or health.get("apiServerTagName"))  # the latter through the UI
        if not (found := re.match(r"v?(\d+)\.(\d+)", tag)):
            say(f"Kubeflow Pipelines gives its version as `{tag}`, so it gets what 2.{OLDEST_MINOR} takes.")
            return f"2.{OLDEST_MINOR}"
        major, minor = map(int, found.groups())
        if (major, minor) < (2, OLDEST_MINOR):
            raise BadInput(f"This Kubeflow Pipelines is {tag}: packtrain needs 2.{OLDEST_MINOR} or later.")
        return f"2.{minor if major == 2 else 99}"

    def request(self, method: str, path: str, body: object = None, **query: object) -> dict[str, Any]:
        """Call an endpoint for which the client has no method, or none that keeps every field."""
        given = [(key, value) for key, value in query.items() if value is not None]
        options = {"auth_settings": ["Bearer"], "_preload_content": False, "_return_http_data_only": True}
        reply = self._run_api.api_client.call_api(
            f"/apis/{path}", method, query_params=given, body=body, _request_timeout=TIMEOUT, **options
        )
        if not reply.data.lstrip().startswith(b"{"):
            raise BadInput(f"What answers at --host is no KFP API, and may be a login page: check it, and {TOKEN}.")
        return dict(json.loads(reply.data))

    def find(self, path: str) -> dict[str, Any] | None:
        """Return None if KFP itself says that there is no such thing: an ingress also gives 404, while KFP is down."""
        try:
            return self.request("GET", path)
        except ApiException as error:
            with suppress(ValueError, TypeError, AttributeError):
                if json.loads(error.body).get("code") == _GRPC_NOT_FOUND:
                    return None
            raise

    def _health(self) -> dict[str, Any]:
        return self.request("GET", "v2beta1/healthz")


class _TokenFromCommand(TokenCredentialsBase):  # type: ignore[misc]
    """A run outlasts any one token, so the command is run again every few minutes."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._token = ""
        self._stale_at = 0.0

    def refresh_api_key_hook(self, config: Any) -> None:
        if time.monotonic() >= self._stale_at:
            self._token = self._run()
            self._stale_at = time.monotonic() + _TOKEN_SECONDS
        config.api_key["authorization"] = self._token

    def _run(self) -> str:
        try:
            done = subprocess.run(shlex.split(self._command), stdout=subprocess.PIPE, text=True, timeout=60)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:  # whose text would repeat the command
            raise BadInput(f"{TOKEN_COMMAND} cannot be run ({type(error).__name__}): correct it.") from None
        if done.returncode or len(done.stdout.split()) != 1:
            raise BadInput(f"{TOKEN_COMMAND} gave no token (exit status {done.returncode}): have it print only that.")
        return done.stdout.strip()


@contextmanager
def translating_errors(host: str) -> Iterator[None]:
    """The client prints links and logs tracebacks, and its errors quote the reply's headers."""
    server = f"Kubeflow Pipelines at {host}" if host else "Kubeflow Pipelines"
    logging.disable(logging.ERROR)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), waiting(server):
            yield
    except HTTPError as error:
        if isinstance(reason := getattr(error, "reason", None), SSLError):
            hint = "for a private authority, name its certificate in SSL_CERT_FILE"
            raise BadInput(f"{server} is not trusted ({first_line(reason)}): {hint}.") from None
        raise Failure(f"{server} cannot be reached: check --host and the network.") from None
    except ApiException as error:
        raise _api_failure(server, error) from None
    finally:
        logging.disable(logging.NOTSET)


def _api_failure(server: str, error: Any) -> Failure:
    reason = _reason_in(error.body)
    refused = f"{server} refused the request ({reason})" if reason else f"{server} refused the request"
    if error.status == 401 or (error.status == 403 and not reason):
        return BadInput(f"{refused}: set {TOKEN_COMMAND} or {TOKEN}, and your profile as the cluster's `namespace`.")
    if reason:
        return (BadInput if error.status in (400, 403) else Failure)(f"{refused}.")
    return Failure(f"{server} answered with status {error.status}: check --host, which often ends in /pipeline.")


def _reason_in(body: str | bytes | None) -> str | None:
    """KFP wraps a cause in the context of each layer, so the end of a long one is kept too."""
    text = body.decode(errors="replace") if isinstance(body, bytes) else body or ""
    with suppress(ValueError, KeyError, AttributeError):
        reply = json.loads(text)
        text = str(reply.get("message") or reply["error_message"])
    if text.lstrip().startswith(("<", "{")):  # a page, or JSON of another shape
        return None
    text = " ".join(text.split())
    return (text if len(text) <= 600 else f"{text[:200]} … {text[-400:]}") or None


def equals_filter(key: str, value: str) -> str:
    return json.dumps({"predicates": [{"key": key, "operation": "EQUALS", "stringValue": value}]})
