"""Which layout a file's first rows have, or what to tell someone whose rows have none."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from packtrain.config.recipe import Format
from packtrain.data.formats import messages
from packtrain.data.formats.columns import NAMES, RATINGS, Columns, plain_name
from packtrain.errors import BadInput

MAX_FIELDS_NAMED = 12

_ASKING = ("prompt", "input", "messages", "system", "history")
_ANSWERED = ({"prompt", "answer"}, {"messages"})
_PAIRED = ([{"chosen", "rejected"}], (*_ASKING, "chosen", "rejected"))
_SINGLE = (*_ASKING, "answer")
_LIKE_AN_ANSWER = re.compile("answer|repl[yi]|response|completion|output|target|solution|summary|chosen|rejected")

# The roles that a layout needs, one set or another, and all that it reads.
ROLES: dict[Format, tuple[Sequence[set[str]], tuple[str, ...]]] = {
    "oasst-trees": ([{"prompt"}], ("prompt",)),
    "oasst-messages": ([{"text"}], ("text", "rank")),
    "hh-rlhf": _PAIRED,
    "stack-exchange-paired": _PAIRED,
    "preference-pairs": _PAIRED,
    "rated-answers": ([asked | {rating} for asked in _ANSWERED for rating in RATINGS], (*_SINGLE, *RATINGS)),
    "conversations": ([{"messages"}], _SINGLE),
    "alpaca": ([{"prompt", "answer"}], _SINGLE),
    "completions": ([{"prompt", "answer"}], _SINGLE),
    "prompts": ([{"prompt"}, {"messages"}], _ASKING),
    "text": ([{"text"}], ("text",)),
}


class Sample:
    """The fields of a file's first rows, each with its first value that is not empty."""

    def __init__(self, rows: Sequence[Mapping[str, Any]], columns: Columns, uri: str, is_table: bool) -> None:
        self._rows, self._columns, self._uri, self._is_table = rows, columns, uri, is_table
        self._fields: dict[str, Any] = {}
        for row in rows:
            for name, value in row.items():
                self._fields[name] = self._fields.get(name) or value
        self.roles = columns.among(self._fields)
        self._values = columns.values(self._fields)

    def layout(self, given: Format | None) -> Format:
        self._refuse_if_not_rows()
        for role, name in self._columns.given.items():
            if role not in self.roles or ("." in name and self._values[role] is None):
                raise BadInput(f"{self._uri} has no field `{name}`: choose from {listed(self._fields)}.")
        if given:
            if given not in ROLES or not self._has_roles_of(given):
                raise self._refusal(f"are not those of `format: {given}`")
            return given
        found = next((name for name in ROLES if self._has_roles_of(name) and self._looks_like(name)), None)
        if found is None:
            raise self._refusal("are no known layout")
        self._refuse_if_unsure(found)
        return found

    def ignored(self, layout: Format) -> list[str]:
        """The fields that it does not read. OpenAssistant's are many, and known."""
        used = set(map(self.roles.get, (*ROLES[layout][1], "group")))
        return [] if layout.startswith("oasst") else [name for name in self._fields if name and name not in used]

    def _has_roles_of(self, layout: Format) -> bool:
        return any(needed <= self.roles.keys() for needed in ROLES[layout][0])

    def _looks_like(self, layout: Format) -> bool:
        if not self._columns.given.keys() <= {*ROLES[layout][1], "group"}:
            return False
        names, prompt = set(map(plain_name, self._fields)), self._values.get("prompt")
        signs: dict[Format, bool] = {
            "oasst-trees": isinstance(prompt, dict) and "message_id" in prompt,
            "oasst-messages": {"message_id", "role"} <= names,
            "hh-rlhf": messages.is_transcript(self._values.get("chosen")),
            "stack-exchange-paired": "response_j" in names,
            "conversations": messages.has_roles(self._values.get("messages")),
            "alpaca": "instruction" in names,
        }
        return signs.get(layout, True)

    def _refuse_if_unsure(self, layout: Format) -> None:
        """A layout that needs few fields would fit many files, and silently leave their answers or prompts out."""
        if self._columns.given.keys() - {"group"}:
            return
        ignored = self.ignored(layout)
        has_other_text = not set(ignored).isdisjoint(self._texts())
        has_an_answer = any(_LIKE_AN_ANSWER.search(name.lower()) for name in ignored)
        unasked = self.roles.keys().isdisjoint(_ASKING) and not messages.has_roles(self._values.get("chosen"))
        if layout == "text" and "role" in map(plain_name, ignored):
            raise BadInput(
                f'{self._uri} has one message in each row: put each conversation in one, as {{"messages": [...]}}, '
                "or set `format: text` to train on the texts alone."
            )
        unsure = {
            "prompts": has_other_text or has_an_answer,
            "preference-pairs": has_other_text and unasked,
            "text": has_an_answer,
        }
        if unsure.get(layout):
            raise self._refusal("can be read in more than one way", f", or set `format: {layout}`")

    def _refuse_if_not_rows(self) -> None:
        """A whole table in one object, as pandas saves it by default."""
        by_column = all(
            isinstance(value, dict) and value and all(map(str.isdigit, value)) for value in self._fields.values()
        )
        if len(self._rows) == 1 and self._fields and (by_column or {"columns", "data"} <= self._fields.keys()):
            raise BadInput(f'{self._uri} is a whole table in one object: save it with `to_json(orient="records")`.')

    def _texts(self) -> Iterator[str]:
        """The fields that hold prose or messages, and not ids or tags."""
        for name, first in self._fields.items():
            values = (row.get(name) for row in self._rows)
            if any(isinstance(value, str) and _is_prose(value) for value in values) or _is_list_of_objects(first):
                yield name

    def _refusal(self, problem: str, otherwise: str = "") -> BadInput:
        wrappers = [name for name, value in self._fields.items() if _is_list_of_objects(value)]
        if len(self._rows) == 1 and len(wrappers) == 1 and "role" not in self._fields[wrappers[0]][0]:
            return BadInput(f"{self._uri} has its rows inside `{_as_a_name(wrappers[0])}`: save that array alone.")
        guess = ", ".join(f"{role}: {_as_a_name(name)}" for role, name in self._guess().items())
        if self._is_table and not self.roles:
            otherwise += ", or as a list of roles if those are a first row and no header"
        return BadInput(
            f"{self._uri} has the fields {listed(self._fields)}, which {problem}: say in its source which is which, "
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
    return ", ".join(names[:MAX_FIELDS_NAMED]) + " and more" * (len(names) > MAX_FIELDS_NAMED)


def _is_prose(value: str) -> bool:
    return " " in value.strip() or not value.isascii()


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _as_a_name(field: str) -> str:
    """Some files have samples for keys, and a message may go to a webhook."""
    field = field.strip()
    return field if len(field) <= 32 and re.fullmatch(r"[\w.-]+( [\w.-]+){0,2}", field) else "(some text)"
