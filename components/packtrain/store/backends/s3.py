"""S3 through s3fs, with every request retried whole and within a limit, and its errors told in one sentence."""

import asyncio
import io
import os
import re
from pathlib import Path
from typing import Any

import aiohttp
import s3fs
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from packtrain.errors import BadInput, CredentialsExpired, Failure, first_line
from packtrain.store.backends import retries

PART_BYTES = 8 << 20  # ten are in flight at once, so s3fs's own 50 MiB would hold a gigabyte of memory
SLOWEST_BYTES_A_SECOND = 50_000  # of one part's upload

_MOST_PARTS = 10_000
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "InvalidToken", "RequestExpired")
_WRONG_KEY = ("InvalidAccessKeyId", "SignatureDoesNotMatch")
# The second is a conditional put that met another in flight, after which neither may have won.
_TRY_AGAIN = ("RequestTimeout", "ConditionalRequestConflict", "IncompleteBody", "XAmzContentSHA256Mismatch")
_UNREACHABLE = (
    *(boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, boto.CredentialRetrievalError),
    *(ResponseParserError, aiohttp.ClientError, TimeoutError, ConnectionError),
)


class FileSystem(s3fs.S3FileSystem):  # type: ignore[misc]
    default_block_size = PART_BYTES
    retries = 1  # s3fs's would multiply with ours
    _key_has_worked = False

    def _prepare_config_kwargs(self) -> dict[str, Any]:
        ours = {
            "connect_timeout": retries.CONNECT_SECONDS,
            "read_timeout": retries.SILENCE_SECONDS,
            "retries": {"total_max_attempts": 1},
        }
        # Some Ceph servers refuse trailing checksums, and each file has a SHA-256 in its manifest anyway.
        for key in ("request_checksum_calculation", "response_checksum_validation"):
            ours[key] = os.environ.get(f"AWS_{key.upper()}", "when_required")
        return ours | dict(self.config_kwargs)

    async def _put_file(self, source: str, target: str, **options: Any) -> None:
        part = max(PART_BYTES, Path(source).stat().st_size // _MOST_PARTS + 1)
        await super()._put_file(source, target, **{"chunksize": part} | options)

    async def _call_s3(self, method: str, *defaults: Any, **arguments: Any) -> Any:
        bucket = arguments.get("Bucket", "")
        try:
            reply = await retries.with_retries(
                lambda: self._request(method, defaults, arguments), self._patience, f"s3://{bucket}"
            )
        except (OSError, boto.ClientError) as error:
            code = _code(error)
            if code in _EXPIRED or (code in _WRONG_KEY and self._key_has_worked):
                raise CredentialsExpired(
                    f"The key for s3://{bucket} has expired or been withdrawn ({code}): "
                    "renew it, on a cluster in the Secret. The next attempt goes on from the last checkpoint."
                ) from None
            if code in ("400", "403") and method.startswith("head_"):  # a HEAD has no body to give the cause in
                await self._call_s3("list_objects_v2", Bucket=bucket, MaxKeys=1)
            if code == "NoSuchUpload" and method == "complete_multipart_upload":  # done, and the reply was lost?
                return await self._call_s3("head_object", Bucket=bucket, Key=arguments["Key"])
            raise
        self._key_has_worked = True
        return reply

    def _patience(self, error: Exception) -> float:
        if isinstance(error, boto.ConnectionError) and not self._key_has_worked:
            return retries.BRIEF_PATIENCE_SECONDS
        return retries.PATIENCE_SECONDS if _may_pass(error) else 0

    async def _request(self, method: str, defaults: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
        # aiohttp's own timeout begins only once all has been sent, which to a frozen server is never.
        sent = arguments.get("Body")
        limit = retries.SILENCE_SECONDS + len(sent) / SLOWEST_BYTES_A_SECOND if isinstance(sent, bytes) else None
        async with asyncio.timeout(limit):
            reply = await super()._call_s3(method, *defaults, **arguments)
        if method == "get_object" and ("Range" in arguments or reply.get("ContentLength", 0) <= PART_BYTES):
            async with reply["Body"] as body:  # here, where a connection that drops is retried
                reply["Body"] = _Received(await body.read())
        return reply


class _Received:
    """A reply's body that has arrived whole."""

    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)

    async def read(self, size: int | None = None) -> bytes:
        return self._stream.read(size)

    def close(self) -> None:
        self._stream.close()


def explain(error: Exception, place: str) -> Exception | None:
    """A key or a bucket that is wrong is bad input, which is not retried. A server that is down may come back."""
    cause, code = _cause(error), _code(error)
    if code == "NoSuchBucket" or isinstance(cause, boto.ParamValidationError):
        return BadInput(f"The bucket of {place} does not exist: create it, or correct the URI.")
    if code == "PreconditionFailed":
        return FileExistsError(place)
    if isinstance(cause, boto.NoCredentialsError | boto.PartialCredentialsError):
        return BadInput(f"There is no key for {place}: set {_KEYS}, on a cluster in the Secret `packtrain`.")
    if isinstance(cause, boto.TokenRetrievalError | boto.SSOError):
        return CredentialsExpired(f"The login for {place} has expired: renew it with `aws sso login`.")
    if _may_pass(error):
        server = re.search(r"https?://(?:[^/@\s]*@)?([^/\s\"]+)", str(cause))  # the whole URL may be signed
        detail = code or (server[1] if server else type(cause).__name__)
        return Failure(
            f"The server of {place} cannot be reached ({detail}): check that it is up, and AWS_ENDPOINT_URL."
        )
    if isinstance(error, FileNotFoundError) or not isinstance(cause, boto.ClientError | boto.BotoCoreError):
        return None
    if isinstance(error, PermissionError) and code != "RequestTimeTooSkewed":
        return BadInput(f"Access to {place} is denied: check {_KEYS}, or what the key or the pod's role may do.")
    return Failure(f"A request for {place} failed ({code or type(cause).__name__}: {first_line(error)}).")


def _may_pass(error: Exception) -> bool:
    if isinstance(cause := _cause(error), boto.ClientError):
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return retries.is_busy(status) or _code(cause) in _TRY_AGAIN
    return isinstance(cause, _UNREACHABLE)


def _cause(error: BaseException) -> BaseException:
    """s3fs wraps botocore's errors in the operating system's."""
    return error.__cause__ if isinstance(error.__cause__, boto.ClientError) else error


def _code(error: BaseException) -> str | None:
    cause = _cause(error)
    return cause.response.get("Error", {}).get("Code") if isinstance(cause, boto.ClientError) else None
