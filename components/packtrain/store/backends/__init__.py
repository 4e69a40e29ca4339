"""What is particular to S3, web servers and the Hugging Face Hub: retries, timeouts and errors.

Each backend's module has a `FileSystem`, and a `translate` that sorts its libraries' exceptions into our failures.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_MODULES = {"s3": "s3", "s3a": "s3", "http": "web", "https": "web", "hf": "hub"}


def protocol_of(uri: str) -> str:
    return uri.rpartition("::")[2].partition("://")[0]  # an archive's server is in the last link


def backend_for(uri: str) -> ModuleType | None:
    """Import a URI's backend. Its libraries take a second to load, which a local store need not spend."""
    name = _MODULES.get(protocol_of(uri))
    return importlib.import_module(f"{__name__}.{name}") if name else None


@contextmanager
def translate_errors(uri: object) -> Iterator[None]:
    """Raise a server's error as a one-sentence failure, and a missing file as `FileNotFoundError`."""
    try:
        yield
    except Exception as error:
        if (backend := backend_for(str(uri))) and (translated := backend.translate(error, str(uri))):
            raise translated from None
        raise
