"""The failures of a server, told in one sentence. Those of the Hugging Face Hub are worded here."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from packtrain.errors import BadInput, Failure, first_line
from packtrain.store.backends.retries import is_busy

_BACK_ENDS = {"s3": "s3", "s3a": "s3", "http": "web", "https": "web"}

_HUB_LIBRARIES = ("huggingface_hub", "httpx", "httpcore")
_HUB_REFUSALS = {
    "GatedRepoError": "(it is gated): accept its terms on the hub, and set HF_TOKEN",
    "RepositoryNotFoundError": "(no such repository): correct the name, or set HF_TOKEN if it is private",
    "RevisionNotFoundError": "(no such revision): give a branch, a tag or a commit after the @",
    "OfflineModeIsEnabled": "(HF_HUB_OFFLINE is set): unset it, or give a local copy",
}


@contextmanager
def explaining(place: object) -> Iterator[None]:
    """Errors that are not a server's, and its word that a file is absent, pass unchanged."""
    try:
        yield
    except Exception as error:
        if failure := _explain(error, str(place)):
            raise failure from None
        raise


def hub_failure(error: BaseException, opening: str) -> Failure:
    """`opening` says what the hub did not give. The cause and the cure follow it."""
    for link in (error, error.__cause__):
        if refusal := _HUB_REFUSALS.get(type(link).__name__):
            return BadInput(f"{opening} {refusal}.")
    if _may_pass(error):
        return Failure(f"{opening} ({_hub_detail(error)}): check the network, and try again.")
    return BadInput(f"{opening} ({_hub_detail(error)}): check the name, and HF_TOKEN.")


def protocol_of(uri: str) -> str:
    return uri.rpartition("::")[2].partition("://")[0]  # an archive's server is in the last link


def back_end(protocol: str) -> ModuleType | None:
    """Import our module for a protocol. Its libraries take a second, which a local store need not spend."""
    return (
        importlib.import_module(f"packtrain.store.backends.{_BACK_ENDS[protocol]}") if protocol in _BACK_ENDS else None
    )


def _explain(error: Exception, place: str) -> Exception | None:
    if module := back_end(protocol_of(place)):
        explained: Exception | None = module.explain(error, place)
        return explained
    return _of_hub(error, place) if protocol_of(place) == "hf" else None


def _of_hub(error: Exception, place: str) -> Exception | None:
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    if not type(cause).__module__.startswith(_HUB_LIBRARIES):
        return None
    if type(cause).__name__ == "RemoteEntryNotFoundError":
        return FileNotFoundError(place)
    return hub_failure(cause, f"The Hugging Face Hub did not give {place}")


def _may_pass(error: BaseException) -> bool:
    """An outage or a full disk, which a retry may outlast, and not a wrong name, a gate or offline mode."""
    from huggingface_hub import constants

    if status := _hub_status(error):
        return is_busy(status)
    return (isinstance(error, OSError) or _is_transport(error)) and not constants.HF_HUB_OFFLINE


def _hub_detail(error: BaseException) -> str:
    """Never the text of a request's error, which may quote a header with the token, or a signed URL."""
    if status := _hub_status(error):
        return f"HTTP {status}"
    return type(error).__name__ if _is_transport(error) else first_line(error).partition(". ")[0]


def _hub_status(error: BaseException) -> int | None:
    for link in (error, error.__cause__):  # the hub's client reports an outage as a file that its cache lacks
        if status := getattr(getattr(link, "response", None), "status_code", None):
            return int(status)
    return None


def _is_transport(error: BaseException) -> bool:
    return type(error).__module__.startswith(("httpx", "httpcore"))
