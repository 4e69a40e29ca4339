"""The commands and their flags, from the typer app."""

from collections.abc import Iterator
from enum import EnumType
from typing import Any, Literal, get_args, get_origin

import typer

from packtrain_pipelines.cli.app import app
from tools.reference.markdown import code, page, table


def commands_page() -> str:
    return page(
        "Commands and flags",
        "[Commands](../commands.md) has their exit statuses and JSON.",
        *_blocks(typer.main.get_command(app), ""),
    )


def _blocks(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _blocks(inner, f"{name} {word}".strip())
        return
    yield f"## {name}"
    yield command.help
    yield table(("Argument", "Default", "Meaning"), map(_row, command.params))


def _row(parameter: Any) -> tuple[str, str, str]:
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
