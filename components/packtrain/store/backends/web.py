"""Files on a web server, with retries. Only here does a signed URL get its secrets back."""

from functools import partial
from http import HTTPStatus
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from packtrain import signed_urls
from packtrain.errors import BadInput, Failure
from packtrain.store.backends import retries


class FileSystem(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self, client_kwargs: dict[str, Any] | None = None, **options: Any) -> None:
        # aiohttp's own limit is on the whole request, which a large file outlasts.
        timeout = aiohttp.ClientTimeout(
            sock_connect=retries.CONNECT_TIMEOUT_SECONDS, sock_read=retries.READ_TIMEOUT_SECONDS
        )
        ours = {"timeout": timeout, "middlewares": (_retry_middleware,)}
        super().__init__(client_kwargs=ours | (client_kwargs or {}), **options)

    def encode_url(self, url: str) -> URL:
        revealed = signed_urls.reveal(str(url))
        if revealed == url:
            return URL(url)
        base, mark, query = revealed.partition("?")  # a signature covers the query's exact characters
        return URL(f"{URL(base)}{mark}{query.replace(' ', '%20')}", encoded=True)

    async def _cat_file(self, url: str, *bounds: Any, **options: Any) -> Any:
        return await retries.with_retries(partial(super()._cat_file, url, *bounds, **options), _retry_if_truncated, url)

    async def _get_file(self, url: str, target: str, **options: Any) -> None:
        await retries.with_retries(partial(super()._get_file, url, target, **options), _retry_if_truncated, url)


def _retry_if_truncated(error: Exception) -> float:
    """Cover the body of a full download, which is read outside `_retry_middleware`."""
    return retries.RETRY_SECONDS if isinstance(error, aiohttp.ClientPayloadError) else 0


async def _retry_middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    async def once() -> aiohttp.ClientResponse:
        response = await send(request)
        if retries.is_retryable_status(response.status):
            response.raise_for_status()
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            await response.read()  # here, where a connection that drops is retried
        return response

    def retry_seconds(error: Exception) -> float:
        if request.method == "HEAD" or isinstance(error, aiohttp.ClientSSLError):  # fsspec follows a HEAD with a GET
            return 0
        if isinstance(error, aiohttp.ClientConnectorError):
            return retries.FIRST_CONTACT_RETRY_SECONDS
        return retries.RETRY_SECONDS if isinstance(error, aiohttp.ClientError | TimeoutError) else 0

    return await retries.with_retries(once, retry_seconds, str(request.url.origin()))


def translate(error: Exception, uri: str) -> Exception | None:
    """Describe an error without aiohttp's message, which quotes the URL with its secrets."""
    if isinstance(error, ValueError) and "range requests" in str(error):  # fsspec has no class for it
        return BadInput(f"The server of {uri} does not support range requests: download it, and give the copy.")
    # fsspec calls a file absent whatever went wrong.
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    if isinstance(cause, Failure) and cause is not error:
        return cause
    if not isinstance(cause, aiohttp.ClientError | TimeoutError):
        return None
    status = cause.status if isinstance(cause, aiohttp.ClientResponseError) else None
    if status == 404:
        return FileNotFoundError(uri)
    if status and not retries.is_retryable_status(status):
        return BadInput(f"The server of {uri} refused it (HTTP {status}): give a public URL, or a newly signed one.")
    return Failure(f"The server of {uri} cannot be reached ({status or type(cause).__name__}): check that it is up.")
