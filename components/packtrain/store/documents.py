"""JSON documents in the store. Each carries its format version, and a checksum of the rest."""

import hashlib
import json
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from packtrain.errors import BadInput, Failure
from packtrain.store.location import Location

FORMAT_VERSION = 1


class Damaged(Failure):
    """Something in the store is not as it was written."""


class NewerFormat(BadInput):
    """A document is intact, but a later release wrote it."""


class Document(BaseModel):
    """A stored JSON document. Keys that a later release has added are ignored."""

    sealed: ClassVar[bool] = True  # it has a checksum, under the key `seal`
    format_version: int = FORMAT_VERSION  # the default is the newest that can be read

    @classmethod
    def read(cls, location: Location) -> Self:
        damaged = Damaged(f"{location} is damaged: run again, or restore it.")
        newer = NewerFormat(f"{location} was written by a newer packtrain: upgrade to read it.")
        try:
            content = json.loads(location.read())
            # Checked first, so that damage is not taken for a newer format. Later formats must keep this checksum.
            if cls.sealed and content.pop("seal") != digest(content):
                raise damaged
            if content["format_version"] > cls.model_fields["format_version"].default:
                raise newer
            return cls.model_validate(content)
        except ValidationError:
            raise (newer if cls.sealed else damaged) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise damaged from None

    @classmethod
    def find(cls, location: Location) -> Self | None:
        """Read a document that can be rebuilt. A missing or damaged one gives None."""
        try:
            return cls.read(location)
        except (FileNotFoundError, Damaged):
            return None

    def encode(self) -> bytes:
        content = json.loads(self.model_dump_json())
        return json.dumps(content | ({"seal": digest(content)} if self.sealed else {}), indent=2).encode() + b"\n"


def digest(value: object) -> str:
    """Hash JSON-like content, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
