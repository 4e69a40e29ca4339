"""Posts a notification to the user's webhook. Its URL is a secret, and a webhook that is down fails nothing."""

import os
import threading
import time
from html import escape

from packtrain.progress import say, waiting
from packtrain.store.documents import FORMAT_VERSION

VARIABLE = "PACKTRAIN_WEBHOOK"
BACKOFF_SECONDS = (2.0, 8.0)
TIMEOUT_SECONDS = 10.0
TOTAL_TIMEOUT_SECONDS = 45.0  # for all the tries: a response that trickles in trips no other timeout


def notify(event: str, name: str | None, fields: dict[str, object], text: str) -> None:
    """Slack and its like show `text`, and would take a file named `<!channel>` for markup."""
    send({"format_version": FORMAT_VERSION, "event": event, "name": name, **fields, "text": escape(text, False)})


def send(payload: dict[str, object]) -> None:
    if not (url := os.environ.get(VARIABLE, "").strip()):
        return
    problems: list[str | None] = []
    sender = threading.Thread(target=lambda: problems.append(_post_with_retries(url, payload)), daemon=True)
    sender.start()
    with waiting("the webhook"):
        sender.join(TOTAL_TIMEOUT_SECONDS)
    if problem := problems[0] if problems else "it did not answer":
        say(f"Warning: the webhook in {VARIABLE} was not notified ({problem}).")


def _post_with_retries(url: str, payload: dict[str, object]) -> str | None:
    """Return what went wrong on the last try, or None on success."""
    import requests  # slow to import, and most runs have no webhook

    for backoff in (0, *BACKOFF_SECONDS):
        time.sleep(backoff)
        try:
            # A redirect would be followed with a GET, which drops the payload and looks like success.
            with requests.post(url, json=payload, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True) as reply:
                status = reply.status_code
        except ValueError:
            return "it is no http or https URL"
        except requests.RequestException as error:
            problem: str | None = type(error).__name__  # its message would repeat the URL
            continue
        problem = None if status < 300 else f"status {status}"
        if status != 429 and status < 500:
            break
    return problem
