"""`packtrain prune`."""

from typing import Annotated

import typer
from rich.filesize import decimal

from packtrain.lifecycle.prune import prune as prune_store
from packtrain.lifecycle.retention import Keep
from packtrain.store.location import DEFAULT_STORE
from packtrain_pipelines.cli.options import Json, Store, existing_store, print_json, reporting_failure


def prune(
    store: Store = DEFAULT_STORE,
    keep_versions: Annotated[int, typer.Option(metavar="N", min=0, help="Each model's last N versions.")] = 3,
    keep_days: Annotated[int, typer.Option(metavar="N", min=0, help="Runs of the last N days.")] = 14,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove what no kept version, recent run or run in progress needs."""
    with reporting_failure(as_json):
        removed = prune_store(existing_store(store), Keep(keep_versions, keep_days), dry_run)
    total = sum(folder.size for folder in removed)
    if as_json:
        folders = [{"uri": str(folder.place), "bytes": folder.size} for folder in removed]
        print_json({"status": "succeeded", "dry_run": dry_run, "bytes": total, "removed": folders})
        return
    for folder in removed:
        print(f"{decimal(folder.size):>10}  {folder.place}")
    print(f"{'Would remove' if dry_run else 'Removed'} {decimal(total)}." if removed else "Nothing is unneeded.")
