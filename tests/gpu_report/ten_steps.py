"""Makes the demo's data and a small Llama that speaks its language, and becomes `packtrain run` on them."""

import argparse
import os
import sys
from pathlib import Path

from packtrain import process

COMMAND = "from packtrain_pipelines.cli.app import app; app(prog_name='packtrain')"  # a checkout has no script
BRIEF = (
    *(f"{step}.{key}" for step in ("sft", "reward", "judge") for key in ("max_steps=3", "held_out=16")),
    *("ppo.max_steps=2", "ppo.batch_size=8", "ppo.max_new_tokens=12", "ppo.validation=0", "evaluate.prompts=16"),
)


def make_recipe(folder):
    from examples.demo_data import write_demo_data
    from tests import tiny

    write_demo_data(folder)
    # Flash attention needs heads whose size is a multiple of 8.
    model = tiny.save_fluent_model(folder / "model", folder / "replies.jsonl", hidden_size=64, head_dim=16)
    return tiny.save_recipe(folder / "recipe.yaml", model, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--brief", action="store_true", help="too few updates to learn anything")
    arguments = parser.parse_args()
    process.quiet_libraries()
    process.forbid_downloaded_code()
    settings = [f"--set={setting}" for setting in ("precision=auto", *(BRIEF if arguments.brief else ()))]
    options = [f"--store={arguments.folder / 'store'}", "--until=promote", *settings]  # `until`: it never stops early
    os.execv(sys.executable, [sys.executable, "-c", COMMAND, "run", str(make_recipe(arguments.folder)), *options])


if __name__ == "__main__":
    main()
