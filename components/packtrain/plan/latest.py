"""A name's last runs, so that finding them does not mean reading every run."""

from dataclasses import dataclass

from packtrain.plan.header import PlanHeader
from packtrain.store.documents import Document
from packtrain.store.location import Location


class Pointer(Document):
    run: str
    rows: int = 0
    rows_before: int = 0


@dataclass(frozen=True)
class Latest:
    store: Location
    name: str

    def note_start(self, run: str) -> None:
        self._file("started").write(Pointer(run=run).encode())

    def note_finish(self, run: str, rows: int) -> None:
        """Record a whole run that succeeded."""
        self._file("finished").write(Pointer(run=run, rows=rows, rows_before=self.rows_before(run)).encode())

    def rows_before(self, run: str) -> int:
        last = Pointer.find(self._file("finished"))
        return 0 if last is None else last.rows_before if last.run == run else last.rows

    def started(self) -> PlanHeader | None:
        return self._plan("started")

    def finished(self) -> PlanHeader | None:
        return self._plan("finished")

    def _plan(self, which: str) -> PlanHeader | None:
        pointer = Pointer.find(self._file(which))
        return PlanHeader.in_store(self.store, pointer.run) if pointer else None

    def _file(self, which: str) -> Location:
        return self.store / "latest" / self.name / f"{which}.json"
