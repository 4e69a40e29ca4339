"""Posting a notice to the user's webhook. Its URL is a secret, and a webhook that is down fails nothing."""

import os
import threading
import time

from packtrain.progress import say, waiting

VARIABLE = "PACKTRAIN_WEBHOOK"
PAUSES = (2.0, 8.0)  # seconds between tries
TIMEOUT_SECONDS = 10.0
PATIENCE_SECONDS = 45.0  # for all the tries: a reply that trickles in trips no timeout


def send(notice: dict[str, object]) -> None:
    if not (url := os.environ.get(VARIABLE, "").strip()):
        return
    faults: list[str | None] = []
    sender = threading.Thread(target=lambda: faults.append(_deliver(url, notice)), daemon=True)
    sender.start()
    with waiting("the webhook"):
        sender.join(PATIENCE_SECONDS)
    if fault := faults[0] if faults else "it did not answer":
        say(f"Warning: the webhook in {VARIABLE} was not told ({fault}).")


def _deliver(url: str, notice: dict[str, object]) -> str | None:
    fault, may_pass = _post(url, notice)
    for pause in PAUSES:
        if fault and may_pass:
            time.sleep(pause)
            fault, may_pass = _post(url, notice)
    return fault


def _post(url: str, notice: dict[str, object]) -> tuple[str | None, bool]:
    """What went wrong, and whether another try could go better."""
    import requests  # only a run that has a webhook need wait for it

    try:
        # A redirect would be followed with a GET, which loses the notice and looks like success.
        with requests.post(url, json=notice, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True) as reply:
            status = reply.status_code
    except ValueError:
        return "it is no http or https URL", False
    except requests.RequestException as error:  # its message would repeat the URL
        return type(error).__name__, True
    return None if status < 300 else f"status {status}", status == 429 or status >= 500
