"""What the pages are made of."""

import json
from collections.abc import Iterable, Sequence


def page(title: str, *blocks: str) -> str:
    note = "<!-- Written by `make generate`: edit the code, not this file. -->"
    return "\n\n".join([f"# {title}", note, *filter(None, blocks)]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    body = [_row(row) for row in rows]
    return "\n".join([_row(header), "|---" * len(header) + "|", *body]) if body else ""


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
