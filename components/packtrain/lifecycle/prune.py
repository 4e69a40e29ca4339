"""Removing from a store what nothing needs, while runs may be using it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from packtrain.lifecycle.retention import Home, Keep, Needs
from packtrain.plan.header import PLAN_FILE
from packtrain.runtime.run_status import SUMMARY_FILE
from packtrain.store.artifacts import BACKUP_PREFIX, MANIFEST, Artifacts, Manifest
from packtrain.store.checkpoints import CHECKPOINTS
from packtrain.store.documents import Damaged, NewerFormat
from packtrain.store.hf.pinned_model import COPIES
from packtrain.store.location import FileInfo, Location

UPLOAD_GRACE = timedelta(days=1)  # what nothing names yet may still be on its way

# Nothing of another shape is ever removed, so a folder that is given as the store by mistake loses nothing.
_IN_A_HOME = re.compile(
    rf"([^/]+)/([0-9a-f]{{24,64}})/({MANIFEST}|({BACKUP_PREFIX})?[0-9a-f]{{8}}/.+|{CHECKPOINTS}/.+)"
)
_MARKS_OF_A_RUN = (PLAN_FILE, "steps/plan.json", SUMMARY_FILE)


@dataclass(frozen=True)
class Folder:
    """As it was listed. A file that is written later is not in it, and so is never removed."""

    place: Location
    files: dict[str, FileInfo]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def written(self) -> datetime:
        return max(file.written for file in self.files.values())

    @property
    def is_fresh(self) -> bool:
        return datetime.now(UTC) - self.written < UPLOAD_GRACE

    def parts(self) -> dict[str, "Folder"]:
        grouped: defaultdict[str, dict[str, FileInfo]] = defaultdict(dict)
        for path, file in self.files.items():
            part, slash, rest = path.partition("/")
            if slash:
                grouped[part][rest] = file
        return {part: Folder(self.place / part, files) for part, files in grouped.items()}

    def remove(self) -> None:
        # What marks a run goes last, so that a prune that is cut short can be finished by the next.
        for path in sorted(self.files.keys() - {MANIFEST}, key=lambda path: path in _MARKS_OF_A_RUN):
            (self.place / path).remove()
        self.place.remove_empty_folders()


def prune(store: Location, keep: Keep, dry_run: bool) -> list[Folder]:
    """Remove what nothing needs, and list it."""
    homes, runs = _homes(store), _runs(store)
    written: dict[Home | str, datetime] = {home: folder.written for home, folder in homes.items()}
    written |= {name: run.written for name, run in runs.items()}
    needs = Needs.of(store, keep, written)
    unneeded = [home for home in homes if home not in needs.homes and not (home[0] == COPIES and homes[home].is_fresh)]
    if not dry_run:
        # A run may begin at any moment. Once the manifests are gone it cannot take these up, so look again then.
        withdrawn: dict[Home, bytes | None] = {}
        needed = set(unneeded)  # until the second look says otherwise
        try:
            for home in unneeded:
                withdrawn[home] = _withdraw(homes[home].place / MANIFEST)
            needs = Needs.of(store, keep, written)
            needed &= needs.homes
        finally:
            for home in needed:
                if manifest := withdrawn.get(home):
                    (homes[home].place / MANIFEST).create(manifest)
        unneeded = [home for home in unneeded if home not in needed]
    folders = [
        *(homes[home] for home in unneeded),
        *(folder for home in needs.homes & homes.keys() for folder in _leftovers(homes[home], needs)),
        *(run for name, run in runs.items() if name not in needs.runs and (PLAN_FILE in run.files or not run.is_fresh)),
    ]
    for folder in () if dry_run else folders:
        folder.remove()
    return sorted(folders, key=lambda folder: folder.place.path)


def _homes(store: Location) -> dict[Home, Folder]:
    grouped: defaultdict[Home, dict[str, FileInfo]] = defaultdict(dict)
    for path, file in (store / "artifacts").listing().items():
        if found := _IN_A_HOME.fullmatch(path):
            grouped[found[1], found[2]][found[3]] = file
    return {home: Folder(Artifacts(store).home(*home), files) for home, files in grouped.items()}


def _runs(store: Location) -> dict[str, Folder]:
    def is_ours(run: Folder) -> bool:
        return any(b'"format_version"' in (run.place / mark).read() for mark in _MARKS_OF_A_RUN if mark in run.files)

    folders = Folder(store / "runs", (store / "runs").listing()).parts()
    return {name: run for name, run in folders.items() if is_ours(run)}


def _withdraw(manifest: Location) -> bytes | None:
    content = manifest.read_if_present()
    manifest.remove()
    return content


def _leftovers(folder: Folder, needs: Needs) -> list[Folder]:
    """List the attempts that were cut short or found damaged, in a home that is kept."""
    kept = {CHECKPOINTS, *needs.attempts}
    try:
        kept.add(Manifest.read(folder.place / MANIFEST).attempt)
    except (Damaged, NewerFormat):  # it may name any of them
        return []
    except FileNotFoundError:
        pass
    return [
        part
        for name, part in folder.parts().items()
        if name.removeprefix(BACKUP_PREFIX) not in kept and not part.is_fresh
    ]
