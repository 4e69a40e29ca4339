"""Detects the format of a file's first rows, or tells the user how to map their fields."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from packtrain.data.formats.columns import NAMES, Columns, plain_name
from packtrain.data.formats.spec import Format
from packtrain.errors import BadInput

MAX_FIELDS_NAMED = 12

_LIKE_AN_ANSWER = re.compile("answer|repl[yi]|response|completion|output|target|solution|summary|chosen|rejected")


class Preview:
    """Holds the fields of a file's first rows, each with its first value that is not empty."""

    def __init__(self, rows: Sequence[Mapping[str, Any]], columns: Columns, uri: str, is_table: bool) -> None:
        self._rows = rows
        self._columns = columns
        self._is_table = is_table
        self._fields: dict[str, Any] = {}
        for row in rows:
            for name, value in row.items():
                self._fields[name] = self._fields.get(name) or value
        self.uri = uri
        self.names = set(map(plain_name, self._fields))
        self.roles = columns.among(self._fields)
        self.values = columns.values(self._fields)

    def choose(self, formats: Iterable[Format], given: Format | None) -> Format:
        self._refuse_if_not_rows()
        for role, name in self._columns.given.items():
            if role not in self.roles or ("." in name and self.values[role] is None):
                raise BadInput(f"{self.uri} has no field `{name}`: choose from {listed(self._fields)}.")
        if given:
            if not self._has_roles_of(given):
                raise self._refusal(f"are not those of `format: {given.name}`")
            return given
        mapped = self._columns.given.keys() - {"group"}
        for format in formats:
            if self._has_roles_of(format) and mapped <= set(format.roles.read) and format.detect(self):
                if not mapped and format.is_ambiguous(self, self.ignored(format)):
                    raise self._refusal("can be read in more than one way", f", or set `format: {format.name}`")
                return format
        raise self._refusal("are no known format")

    def fields_read(self, format: Format) -> dict[str, str]:
        return {role: name for role, name in self.roles.items() if role in (*format.roles.read, "group")}

    def ignored(self, format: Format) -> list[str]:
        read = self.fields_read(format).values()
        return [name for name in self._fields if name and name not in read and format.lists_ignored]

    def has_text(self, fields: Iterable[str]) -> bool:
        return not set(fields).isdisjoint(self._texts())

    def has_answer(self, fields: Iterable[str]) -> bool:
        return any(_LIKE_AN_ANSWER.search(name.lower()) for name in fields)

    def _has_roles_of(self, format: Format) -> bool:
        return any(required <= self.roles.keys() for required in format.roles.required)

    def _refuse_if_not_rows(self) -> None:
        """Refuses a whole table in one object, as pandas saves it by default."""
        by_column = all(
            isinstance(value, dict) and value and all(map(str.isdigit, value)) for value in self._fields.values()
        )
        if len(self._rows) == 1 and self._fields and (by_column or {"columns", "data"} <= self._fields.keys()):
            raise BadInput(f'{self.uri} is a whole table in one object: save it with `to_json(orient="records")`.')

    def _texts(self) -> Iterator[str]:
        """Yields the fields that hold prose or messages, and not ids or tags."""
        for name, first in self._fields.items():
            values = (row.get(name) for row in self._rows)
            if any(isinstance(value, str) and _is_prose(value) for value in values) or _is_list_of_objects(first):
                yield name

    def _refusal(self, problem: str, otherwise: str = "") -> BadInput:
        wrappers = [name for name, value in self._fields.items() if _is_list_of_objects(value)]
        if len(self._rows) == 1 and len(wrappers) == 1 and "role" not in self._fields[wrappers[0]][0]:
            return BadInput(f"{self.uri} has its rows inside `{_as_a_name(wrappers[0])}`: save that array alone.")
        guess = ", ".join(f"{role}: {_as_a_name(name)}" for role, name in self._guess().items())
        if self._is_table and not self.roles:
            otherwise += ", or as a list of roles if those are a first row and no header"
        return BadInput(
            f"{self.uri} has the fields {listed(self._fields)}, which {problem}: say in its source which is which, "
            f"as in `columns: {{{guess}}}`{otherwise} (the roles are {', '.join(NAMES)})."
        )

    def _guess(self) -> dict[str, str]:
        """Fields with known names keep their roles, and the others take the rest in order."""
        known = {role: name for role, name in self.roles.items() if role in ("prompt", "answer", "chosen", "rejected")}
        free = [name for name in list(self._texts()) or self._fields if name not in known.values()]
        if not known and free and _is_list_of_objects(self._fields[free[-1]]):
            return {"messages": free[-1]}
        count = len(known) + len(free)
        paired = not known.keys().isdisjoint(("chosen", "rejected")) or (count > 2 and "answer" not in known)
        roles = (
            ("prompt", "chosen", "rejected") if paired else ("prompt", "answer") if known or count > 1 else ("text",)
        )
        spare = iter(free + [name for name in self._fields if name not in free and name not in known.values()])
        return {role: known.get(role) or next(spare, "FIELD") for role in roles}


def listed(fields: Iterable[str]) -> str:
    names = list(map(_as_a_name, fields))
    return ", ".join(names[:MAX_FIELDS_NAMED]) + (" and more" if len(names) > MAX_FIELDS_NAMED else "")


def _is_prose(value: str) -> bool:
    return " " in value.strip() or not value.isascii()


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _as_a_name(field: str) -> str:
    """Some files have user data for keys, and a message may go to a webhook."""
    field = field.strip()
    return field if len(field) <= 32 and re.fullmatch(r"[\w.-]+( [\w.-]+){0,2}", field) else "(some text)"
