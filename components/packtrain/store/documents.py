"""JSON documents in the store. Each carries its format version."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel

from packtrain.errors import BadInput, Failure
from packtrain.store.files import Location

FORMAT_VERSION = 1

Metrics = dict[str, Any]


class Damaged(Failure):
    """Something in the store is not as it was written."""


class Document(BaseModel):
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, location: Location) -> Self:
        try:
            content = json.loads(location.read())
            if content["format_version"] > FORMAT_VERSION:
                raise BadInput(f"{location} was written by a newer packtrain: upgrade to read it.")
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError):
            raise Damaged(f"{location} is damaged: restore it from a backup.") from None

    def encode(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


def digest(value: object) -> str:
    """A checksum of JSON-like content that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
