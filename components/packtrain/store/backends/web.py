"""Files on a web server: the one place where a URL has its secrets, with retries, and errors told in one sentence."""

from functools import partial
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from packtrain import signed_urls
from packtrain.errors import BadInput, Failure
from packtrain.store.backends import retries

_PARTIAL_CONTENT = 206


class FileSystem(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self, client_kwargs: dict[str, Any] | None = None, **options: Any) -> None:
        # aiohttp's own limit is on the whole request, which a large file outlasts.
        timeout = aiohttp.ClientTimeout(sock_connect=retries.CONNECT_SECONDS, sock_read=retries.SILENCE_SECONDS)
        ours = {"timeout": timeout, "middlewares": (_retried,)}
        super().__init__(client_kwargs=ours | (client_kwargs or {}), **options)

    def encode_url(self, url: str) -> URL:
        whole = signed_urls.reveal(str(url))
        if whole == url:
            return URL(url)
        place, mark, query = whole.partition("?")  # a signature is of the query's very characters
        return URL(f"{URL(place)}{mark}{query.replace(' ', '%20')}", encoded=True)

    async def _cat_file(self, url: str, *bounds: Any, **options: Any) -> Any:
        return await retries.with_retries(partial(super()._cat_file, url, *bounds, **options), _if_cut, url)

    async def _get_file(self, url: str, target: str, **options: Any) -> None:
        await retries.with_retries(partial(super()._get_file, url, target, **options), _if_cut, url)


def _if_cut(error: Exception) -> float:
    """A whole file's body is read outside `_retried`."""
    return retries.PATIENCE_SECONDS if isinstance(error, aiohttp.ClientPayloadError) else 0


async def _retried(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    async def once() -> aiohttp.ClientResponse:
        reply = await send(request)
        if retries.is_busy(reply.status):
            reply.raise_for_status()
        if reply.status == _PARTIAL_CONTENT:
            await reply.read()  # here, where a connection that drops is retried
        return reply

    def patience(error: Exception) -> float:
        if request.method == "HEAD" or isinstance(error, aiohttp.ClientSSLError):  # fsspec follows a HEAD with a GET
            return 0
        if isinstance(error, aiohttp.ClientConnectorError):
            return retries.BRIEF_PATIENCE_SECONDS
        return retries.PATIENCE_SECONDS if isinstance(error, aiohttp.ClientError | TimeoutError) else 0

    return await retries.with_retries(once, patience, str(request.url.origin()))


def explain(error: Exception, place: str) -> Exception | None:
    """Never in aiohttp's words, which quote the whole URL."""
    if isinstance(error, ValueError) and "range requests" in str(error):
        return BadInput(f"The server of {place} cannot send a part of a file: download it, and give the copy.")
    # fsspec calls a file absent whatever went wrong.
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    if isinstance(cause, Failure) and cause is not error:
        return cause
    if not isinstance(cause, aiohttp.ClientError | TimeoutError):
        return None
    status = cause.status if isinstance(cause, aiohttp.ClientResponseError) else None
    if status == 404:
        return FileNotFoundError(place)
    if status and not retries.is_busy(status):
        return BadInput(f"The server of {place} refused it (HTTP {status}): give a public URL, or a newly signed one.")
    return Failure(f"The server of {place} cannot be reached ({status or type(cause).__name__}): check that it is up.")
