"""The ledger's memory of how jobs ended. It outlasts the rest of their record, for a manager that goes back in time."""

import sqlite3
from collections.abc import Iterable

from idlepool.database import transaction
from idlepool.formats.userlog import Aborted, Terminated
from idlepool.protocol import catching_up
from idlepool.protocol.api import Deliveries, Delivery
from idlepool.protocol.catching_up import Awaited, CatchUp, Ending
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.ids import JobId
from idlepool.submitter.job_records import JobRecords

_KEPT_SECONDS = 90 * 86400


class Endings:
    def __init__(self, database: sqlite3.Connection, jobs: JobRecords) -> None:
        self._database, self._jobs = database, jobs

    def note(self, on_disk: Iterable[Delivery]) -> None:
        rows = [
            (*each.job, each.at, getattr(each.event, "exit_code", None), getattr(each.event, "signal", None))
            for each in on_disk
            if isinstance(each.event, Terminated | Aborted)
        ]
        if rows:
            with transaction(self._database) as database:
                database.execute("DELETE FROM endings WHERE at < ?", (min(row[2] for row in rows) - _KEPT_SECONDS,))
                database.executemany("REPLACE INTO endings VALUES (?, ?, ?, ?, ?)", rows)

    def catch_up(self, manager: ManagerConnection, answer: Deliveries) -> bool:
        """True if the manager has been restored since it was last told. Then nothing in its answer may be acted on."""
        told = "SELECT 1 FROM restores WHERE at = ?"
        if not answer.restored_at or self._database.execute(told, (answer.restored_at,)).fetchone():
            return False
        recorded = self._database.execute("SELECT id, recorded_at FROM clusters WHERE confirmed").fetchall()
        listed = set(answer.open_clusters)
        for cluster, submitted_at in (each for each in recorded if each[0] not in listed):
            if awaited := self._awaited(cluster, submitted_at):
                manager.call(catching_up.ROUTE, CatchUp(self._of(cluster), [awaited]), type(None))
        endings = [each for cluster in answer.open_clusters for each in self._of(cluster)]
        manager.call(catching_up.ROUTE, CatchUp(endings, []), type(None))
        self._database.execute("INSERT INTO restores VALUES (?)", (answer.restored_at,))
        return True

    def _of(self, cluster: int) -> list[Ending]:
        rows = self._database.execute("SELECT proc, at, exit_code, signal FROM endings WHERE cluster = ?", (cluster,))
        return [Ending(JobId(cluster, proc), *rest) for proc, *rest in rows]

    def _awaited(self, cluster: int, submitted_at: float) -> Awaited | None:
        if not (size := self._jobs.count(cluster)):
            return None
        ((destination, _),) = self._jobs.of([JobId(cluster, 0)]).values()
        return Awaited(cluster, size, submitted_at, next(iter(destination.spared), ""), destination.log or "")
