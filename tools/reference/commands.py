"""The commands and their flags, from the typer app."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import EnumType
from typing import Any, Literal, get_args, get_origin

import typer

from packtrain_pipelines.cli.app import app
from tools.reference.markdown import code, page, table

HEADER = ("Argument", "Default", "Meaning")
Row = tuple[str, str, str]


def commands_page() -> str:
    commands = dict(_commands(typer.main.get_command(app), ""))
    shared = _shared_rows(commands.values())
    return page(
        "Commands and flags",
        "Look up a command's flags, or its [exit status and JSON](../commands.md). These arguments are shared:",
        table(HEADER, shared),
        *(block for name, command in commands.items() for block in _blocks(name, command, shared)),
    )


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, inner in command.commands.items():
        yield from _commands(inner, f"{name} {word}".strip())


def _shared_rows(commands: Iterable[Any]) -> list[Row]:
    """Return the rows that several commands have. Of those with one spelling, only the commonest is shared."""
    counts = Counter(_row(parameter) for command in commands for parameter in command.params)
    shared: dict[str, Row] = {}
    for row, count in counts.most_common():
        if count > 1:
            shared.setdefault(row[0], row)
    return list(shared.values())


def _blocks(name: str, command: Any, shared: list[Row]) -> Iterator[str]:
    names = [code(_spelling(each).split()[0].rstrip(",")) for each in command.params if _row(each) in shared]
    yield f"## {name}"
    yield f"{command.help} Takes {', '.join(names)}." if names else command.help
    yield table(HEADER, (row for row in map(_row, command.params) if row not in shared))


def _row(parameter: Any) -> Row:
    has_default = parameter.default is not None and parameter.default is not False
    default = "Required" if parameter.required else code(parameter.default) if has_default else ""
    return code(_spelling(parameter)), default, parameter.help or ""


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    flags = ", ".join(parameter.opts)
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or _values(parameter)}"


def _values(parameter: Any) -> str:
    kind = parameter.type_descriptor.annotation
    if isinstance(kind, EnumType):
        return "|".join(kind.__members__)
    return "|".join(get_args(kind)) if get_origin(kind) is Literal else "N"
