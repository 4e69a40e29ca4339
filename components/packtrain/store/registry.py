"""A model's versions: a numbered log, and `current.json`, which mirrors its last entry."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from packtrain.store.artifacts import Manifest
from packtrain.store.documents import Document
from packtrain.store.files import Location


class Entry(Document):
    version: int
    uri: str
    run: str
    report: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    model: Manifest
    evaluation: Manifest  # the one that passed it


@dataclass(frozen=True)
class Registry:
    store: Location
    name: str

    def log(self) -> list[Entry]:
        entries: list[Entry] = []
        while (location := self._entry(len(entries) + 1)).is_file():
            entries.append(Entry.read(location))
        return entries

    def current(self) -> Entry | None:
        log = self.log()
        return log[-1] if log else None

    def find(self, model: Manifest) -> Entry | None:
        return next((entry for entry in self.log() if entry.model.checksum == model.checksum), None)

    def append(self, entry: Entry, after: int) -> bool:
        """Add an entry only if the log still has `after` of them, so that of two racers one wins."""
        created = self._entry(after + 1).create(entry.encode())
        self.mirror()
        return created

    def mirror(self) -> None:
        """Bring `current.json` up to the log, and look again in case a racer has added to it."""
        written = None
        while (current := self.current()) and current != written:
            (self._home / "current.json").write(current.encode())
            written = current

    @property
    def _home(self) -> Location:
        return self.store / "models" / self.name

    def _entry(self, number: int) -> Location:
        return self._home / "log" / f"{number}.json"
