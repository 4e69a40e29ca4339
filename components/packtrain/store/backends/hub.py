"""The Hugging Face Hub as a file system, and its client's errors as one-sentence failures."""

from huggingface_hub import HfFileSystem, constants, errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # the version that the client uses

from packtrain.errors import BadInput, Failure, first_line
from packtrain.store.backends.retries import is_retryable_status

FileSystem = HfFileSystem

_REQUEST_ERRORS = (httpx.HTTPError, httpx.InvalidURL, errors.XetDownloadError)
CLIENT_ERRORS = (  # they have no common base class
    *_REQUEST_ERRORS,
    *(errors.EntryNotFoundError, errors.FileMetadataError, errors.OfflineModeIsEnabled, errors.RevisionResolutionError),
    *(errors.HFValidationError, errors.HfUriError, errors.LocalTokenNotFoundError, errors.OIDCError),
)
_ADVICE = {  # a subclass comes before its base
    errors.GatedRepoError: "(it is gated): accept its terms on the hub, and set HF_TOKEN",
    errors.RepositoryNotFoundError: "(no such repository): correct the name, or set HF_TOKEN if it is private",
    errors.RevisionNotFoundError: "(no such revision): give a branch, a tag or a commit after the @",
    errors.OfflineModeIsEnabled: "(HF_HUB_OFFLINE is set): unset it, or give a local copy",
}


def translate(error: Exception, uri: str) -> Exception | None:
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    if isinstance(cause, errors.RemoteEntryNotFoundError):
        return FileNotFoundError(uri)
    return hub_failure(cause, f"The Hugging Face Hub did not give {uri}") if isinstance(cause, CLIENT_ERRORS) else None


def hub_failure(error: BaseException, prefix: str) -> Failure:
    """Finish `prefix` with the cause and the fix. An outage or a full disk is no `BadInput`, so the step is retried."""
    chain = (error, error.__cause__)  # the client reports an outage as a file that its cache lacks
    for kind, advice in _ADVICE.items():
        if any(isinstance(link, kind) for link in chain):
            return BadInput(f"{prefix} {advice}.")
    if responses := [
        link.response for link in chain if isinstance(link, errors.HfHubHTTPError | httpx.HTTPStatusError)
    ]:
        detail = f"HTTP {responses[0].status_code}"
        retryable = is_retryable_status(responses[0].status_code)
    else:  # a request's own message may quote a header with the token, or a signed URL
        detail = type(error).__name__ if isinstance(error, _REQUEST_ERRORS) else first_line(error).partition(". ")[0]
        retryable = isinstance(error, (OSError, *_REQUEST_ERRORS)) and not constants.HF_HUB_OFFLINE
    if retryable:
        return Failure(f"{prefix} ({detail}): check the network, and try again.")
    return BadInput(f"{prefix} ({detail}): check the name, and HF_TOKEN.")
