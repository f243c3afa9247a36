"""The home's own record of what it has submitted, and of how much of each job's story has been logged."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from idlepool import clock
from idlepool.database import open_database, transaction
from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.protocol.ids import JobId
from idlepool.submitter.claims import Claims
from idlepool.submitter.destination import Destination
from idlepool.submitter.endings import Endings
from idlepool.submitter.intentions import Intention, LocalProgram
from idlepool.submitter.job_records import JobRecord, JobRecords
from idlepool.submitter.watchlist import Watchlist

_MIGRATIONS = (
    """
    CREATE TABLE clusters (id INTEGER PRIMARY KEY, recorded_at REAL NOT NULL, confirmed INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE destinations (
        cluster INTEGER, first_proc INTEGER, page BLOB NOT NULL, PRIMARY KEY (cluster, first_proc)
    );
    CREATE TABLE logged (
        cluster INTEGER, proc INTEGER, number INTEGER NOT NULL, PRIMARY KEY (cluster, proc)
    ) WITHOUT ROWID;
    CREATE TABLE appends (log TEXT PRIMARY KEY, offset INTEGER NOT NULL, text BLOB NOT NULL);
    CREATE TABLE programs (
        cluster INTEGER, proc INTEGER, program BLOB NOT NULL, PRIMARY KEY (cluster, proc)
    ) WITHOUT ROWID;
    CREATE TABLE watched (
        cluster INTEGER, proc INTEGER, submit INTEGER NOT NULL, batch TEXT NOT NULL, notify INTEGER NOT NULL,
        success_code INTEGER NOT NULL, ending TEXT, trouble TEXT, told INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (cluster, proc)
    ) WITHOUT ROWID;
    CREATE INDEX watched_batches ON watched (submit, batch)
    """,
    """
    CREATE TABLE endings (
        cluster INTEGER, proc INTEGER, at REAL NOT NULL, exit_code INTEGER, signal INTEGER, PRIMARY KEY (cluster, proc)
    ) WITHOUT ROWID;
    CREATE INDEX endings_by_time ON endings (at);
    CREATE TABLE restores (at REAL NOT NULL)
    """,
    """
    CREATE TABLE claims (
        bucket INTEGER NOT NULL, cluster INTEGER NOT NULL, is_dags INTEGER NOT NULL, paths BLOB NOT NULL
    );
    CREATE INDEX claims_in_buckets ON claims (bucket);
    CREATE INDEX claims_of_clusters ON claims (cluster)
    """,
)
_UNCONFIRMED_SECONDS = 86400
_SENDERS_PATIENCE_SECONDS = 1800
_OF_EACH_CLUSTER = ("destinations", "logged", "programs", "claims")


class Append(NamedTuple):
    """Text that is to be added to a user log, and how long that log was beforehand."""

    log: str
    offset: int
    text: bytes


class Ledger:
    def __init__(self, home: Home) -> None:
        self.home = home
        private_folder(home.shadow_folder)
        self._database = open_database(home.ledger_file, _MIGRATIONS)
        self._old_since: dict[int, float] = {}
        self.watchlist = Watchlist(self._database)
        self.jobs = JobRecords(self._database)
        self.endings = Endings(self._database, self.jobs)
        self.claims = Claims(self._database, home)

    @staticmethod
    def exists(home: Home) -> bool:
        return home.ledger_file.exists()

    def close(self) -> None:
        self._database.close()

    def record(
        self, destinations: Mapping[int, Sequence[Destination]], now: float, intentions: Iterable[Intention] = ()
    ) -> None:
        """Before the manager hears of the jobs, so that no job can exist without its record."""
        with transaction(self._database) as database:
            for cluster, each in destinations.items():
                database.execute("REPLACE INTO clusters VALUES (?, ?, 0)", (cluster, now))
                for table in (*_OF_EACH_CLUSTER, "watched"):
                    database.execute(f"DELETE FROM {table} WHERE cluster = ?", (cluster,))
                self.jobs.add(cluster, each)
                self.claims.add(cluster, each)
            for job, program, watch in intentions:
                if program:
                    database.execute("INSERT INTO programs VALUES (?, ?, ?)", (*job, msgspec.json.encode(program)))
                if watch:
                    self.watchlist.add(job, watch)

    def confirm(self, clusters: Iterable[int]) -> None:
        with transaction(self._database) as database:
            query = "UPDATE clusters SET confirmed = 1 WHERE id = ? AND NOT confirmed"
            database.executemany(query, ((cluster,) for cluster in clusters))

    def confirmed(self) -> set[int]:
        return {cluster for (cluster,) in self._database.execute("SELECT id FROM clusters WHERE confirmed")}

    def recorded(self) -> set[int]:
        return {cluster for (cluster,) in self._database.execute("SELECT id FROM clusters")}

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM clusters").fetchone() is None

    def forget(self, clusters: Collection[int]) -> None:
        with transaction(self._database) as database:
            for cluster in clusters:
                database.execute("DELETE FROM clusters WHERE id = ?", (cluster,))
                for table in _OF_EACH_CLUSTER:
                    database.execute(f"DELETE FROM {table} WHERE cluster = ?", (cluster,))
            database.execute("DELETE FROM watched WHERE NOT EXISTS (SELECT 1 FROM clusters)")
            database.execute("DELETE FROM appends WHERE NOT EXISTS (SELECT 1 FROM clusters)")

    def never_confirmed(self, now: float) -> set[int]:
        """Those that nobody can still be sending. Ask whenever the manager has answered.

        Age alone does not show it: a sender may have slept, the clock may have been set, and a DAG never gives up.
        """
        query = "SELECT id FROM clusters WHERE NOT confirmed AND recorded_at < ?"
        old, awake = self._database.execute(query, (now - _UNCONFIRMED_SECONDS,)).fetchall(), clock.awake()
        self._old_since = {cluster: self._old_since.get(cluster, awake) for (cluster,) in old}
        given_up = {cluster for cluster, since in self._old_since.items() if awake - since > _SENDERS_PATIENCE_SECONDS}
        return given_up if given_up and not self._has_a_dag() else set()

    def _has_a_dag(self) -> bool:
        rows = self._database.execute("SELECT program FROM programs, clusters WHERE id = cluster AND confirmed")
        return any(msgspec.json.decode(program, type=LocalProgram).is_dag for (program,) in rows.fetchall())

    def lookup(self, job: JobId) -> JobRecord | None:
        return self.jobs.of([job]).get(job)

    def program(self, job: JobId) -> LocalProgram | None:
        row = self._database.execute("SELECT program FROM programs WHERE cluster = ? AND proc = ?", job).fetchone()
        return msgspec.json.decode(row[0], type=LocalProgram) if row else None

    def promise(self, appends: Iterable[Append], logged_through: Mapping[JobId, int]) -> None:
        """From here on the events count as logged: whoever finds an append unfinished finishes it."""
        with transaction(self._database) as database:
            database.executemany("INSERT INTO appends VALUES (?, ?, ?)", appends)
            self.jobs.note_logged(logged_through)

    def unfinished(self, log: str) -> Append | None:
        row = self._database.execute("SELECT log, offset, text FROM appends WHERE log = ?", (log,)).fetchone()
        return Append(*row) if row else None

    def finished(self, logs: Iterable[str]) -> None:
        with transaction(self._database) as database:
            database.executemany("DELETE FROM appends WHERE log = ?", ((log,) for log in logs))
