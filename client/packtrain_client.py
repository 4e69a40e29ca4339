"""The client's `packtrain` command. It is the usual one, but says in one line what needs the full install."""

import sys
from importlib.util import find_spec
from typing import NoReturn

from packtrain.errors import BadInput
from packtrain.progress import say
from packtrain_pipelines.cli.app import app
from packtrain_pipelines.cli.options import print_json

# These are refused at once, or they would download a model before they found a library missing.
NEED_TORCH = (["run"], ["check"], ["generate"], ["data", "show"], ["models", "import"])


def main() -> None:
    arguments = sys.argv[1:]
    for command in NEED_TORCH:
        if arguments[: len(command)] == command and "--help" not in arguments and not find_spec("torch"):
            _refuse(f"`packtrain {' '.join(command)}` needs the full install")
    try:
        app()
    except ModuleNotFoundError as error:  # as for a Parquet file, or a damaged version that must be merged again
        _refuse(f"This needs {error.name} from the full install")


def _refuse(cause: str) -> NoReturn:
    message = f"{cause}, and only the client is installed: run `pip install .` in a clone of packtrain."
    say(f"Error: {message}")
    if "--json" in sys.argv:
        print_json({"status": "failed", "error": message})
    sys.exit(BadInput.exit_status)
