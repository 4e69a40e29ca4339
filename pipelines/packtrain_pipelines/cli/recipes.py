"""`packtrain recipes` and `packtrain init`."""

from pathlib import Path
from typing import Annotated

import typer

from packtrain.errors import BadInput
from packtrain_pipelines.cli.options import reporting_failure
from packtrain_pipelines.recipes import BUILT_IN, is_built_in


def recipes() -> None:
    """List the built-in recipes."""
    width = max(map(len, BUILT_IN))
    for name, file in BUILT_IN.items():
        description = file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"{name:<{width}}  {description}")


def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A built-in recipe.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: ./NAME.yaml.")] = None,
) -> None:
    """Write a built-in recipe out, to edit. It never overwrites a file."""
    with reporting_failure():
        if not is_built_in(name):
            raise BadInput(f"There is no built-in recipe `{name}`: choose from {', '.join(BUILT_IN)}.")
        file = output or Path(f"{name}.yaml")
        try:
            with file.open("xb") as new:
                new.write(BUILT_IN[name].read_bytes())
        except FileExistsError:
            raise BadInput(f"{file} exists already: move it away, or name another file with -o.") from None
        except (FileNotFoundError, NotADirectoryError):
            raise BadInput(f"There is no folder {file.parent}: make it, or name another file with -o.") from None
    print(f"Wrote {file}. Edit it, and give it to `packtrain run`.")
