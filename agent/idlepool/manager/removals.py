"""What the store holds of a user, and deleting it. Each step is safe to repeat, so a crash only delays the rest."""

import sqlite3
from collections.abc import Iterator

from idlepool.database import transaction
from idlepool.manager.backup.keeping import may_delete_files
from idlepool.manager.file_store import FileStore
from idlepool.manager.schedd.batch_store import BatchStore
from idlepool.protocol.ids import JobId

_ROWS_A_STEP = 1000


class Removals:
    def __init__(self, database: sqlite3.Connection, files: FileStore) -> None:
        self._database, self._files = database, files

    def under_way(self) -> list[str]:
        return [user for (user,) in self._database.execute("SELECT user FROM removals")]

    def jobs_in_history(self, user: str) -> int:
        query = "SELECT count(*) FROM history WHERE cluster IN (SELECT id FROM clusters WHERE owner = ?)"
        return int(self._database.execute(query, (user,)).fetchone()[0])

    def sizes_held_alone(self, user: str) -> list[int]:
        query = "SELECT sha256 FROM file_grants GROUP BY sha256 HAVING count(*) = 1 AND min(user) = ?"
        sizes = self._files.sizes_of(user)
        return [sizes[sha256] for (sha256,) in self._database.execute(query, (user,)) if sha256 in sizes]

    def begin(self, user: str) -> None:
        """From here on they can add nothing, and the manager owes the rest."""
        with transaction(self._database) as database:
            database.execute("INSERT OR IGNORE INTO removals VALUES (?)", (user,))
            database.execute("UPDATE enrolments SET revoked = 1 WHERE name = ? AND role = 'user'", (user,))
            database.execute("UPDATE invites SET revoked = 1, user = '' WHERE user = ? AND role != 'scraper'", (user,))

    def erase(self, user: str) -> Iterator[None]:
        """Once none of their jobs is in the queue. It yields between transactions, and stops short during a backup."""
        yield from self._erase_history(user)
        yield from self._erase_batches(user)
        query = "SELECT user, sha256 FROM file_grants WHERE user = ? LIMIT ?"
        while grants := self._database.execute(query, (user, _ROWS_A_STEP)).fetchall():
            with may_delete_files(self._files.folder) as may_delete:
                if not may_delete:
                    return
                self._files.release(grants)
            yield
        with transaction(self._database) as database:
            database.execute("DELETE FROM settings WHERE name = ?", (f"storage_quota:{user}",))
            # The rows stay, without the name: a restored backup must still know that these tokens are void.
            database.execute(
                "UPDATE enrolments SET forgotten = 1, name = '', host = '' WHERE name = ? AND revoked"
                " AND role IN ('user', 'admin')",
                (user,),
            )
            database.execute("DELETE FROM removals WHERE user = ?", (user,))

    def _erase_batches(self, user: str) -> Iterator[None]:
        has_more = True
        while has_more:
            with transaction(self._database) as database:
                has_more = BatchStore(database).erase_some_of(user, _ROWS_A_STEP)
            yield

    def _erase_history(self, user: str) -> Iterator[None]:
        """A cluster's number stays taken, as after pruning."""
        numbers = [row[0] for row in self._database.execute("SELECT id FROM clusters WHERE owner = ?", (user,))]
        while numbers:
            with transaction(self._database):
                allowance = _ROWS_A_STEP
                while numbers and allowance > 0:
                    erased = self._erase_jobs(numbers[-1], allowance)
                    if erased < allowance:
                        numbers.pop()
                    allowance -= erased + 1
            yield

    def _erase_jobs(self, cluster: int, most: int) -> int:
        query = "SELECT cluster, proc FROM history WHERE cluster = ? LIMIT ?"
        jobs = [JobId(*row) for row in self._database.execute(query, (cluster, most))]
        self._database.executemany("DELETE FROM history WHERE cluster = ? AND proc = ?", jobs)
        if len(jobs) < most:
            self._database.execute("UPDATE clusters SET owner = '', record = x'' WHERE id = ?", (cluster,))
        BatchStore(self._database).prune(jobs or [JobId(cluster, 0)])
        return len(jobs)
