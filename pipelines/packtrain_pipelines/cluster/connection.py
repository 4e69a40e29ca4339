"""Connects to the Kubernetes API, with the user's kubeconfig or the pod's service account."""

import json
import logging
from pathlib import Path
from typing import Any

from kubernetes import client, config

from packtrain.errors import BadInput, first_line

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def connect() -> tuple[Any, str]:
    """Return the API client, and the namespace that kubectl would use."""
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it warns of each retry
    try:
        config.load_kube_config()
        namespace = config.list_kube_config_contexts()[1]["context"].get("namespace", "default")
    except config.ConfigException:
        try:
            config.load_incluster_config()
        except config.ConfigException:
            raise BadInput("There is no usable kubeconfig: set KUBECONFIG, or log in so that kubectl works.") from None
        namespace = _OWN_NAMESPACE.read_text().strip()
    return client.ApiClient(), namespace


def reason_of(error: Any) -> str:
    """Extract the server's message from an `ApiException`."""
    is_json = "json" in (error.headers or {}).get("Content-Type", "")
    return str(json.loads(error.body).get("message")) if is_json else first_line(Exception(error.reason))
