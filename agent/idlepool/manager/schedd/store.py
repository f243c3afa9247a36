"""The queue on disk. A job whose row has no record is still as its cluster's sweep has it."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from idlepool.classad import ClassAd
from idlepool.database import transaction
from idlepool.formats.userlog import LogEvent
from idlepool.manager.instructions import Kind, Write
from idlepool.manager.schedd.batch_store import BatchStore
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import ClusterRecord, Job
from idlepool.manager.schedd.sweep import Sweep
from idlepool.manager.schedd.writing import write_all
from idlepool.protocol.api import Delivery
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId, JobPattern, JobStatus

T = TypeVar("T")

_DELIVERIES_AT_ONCE = 2000
_CLUSTERS_KEPT = 256
_LOG_PAGES_OF_A_LARGE_POOL, _CACHED_PAGES_OF_A_LARGE_POOL = 8000, 4000
_FIRST_POSITIONS, _LATER_POSITIONS = 1000, 50_000
_AT_POSITION = "SELECT record FROM history WHERE position = ?"
_ANY_NODE = "SELECT 1 FROM clusters WHERE dag = ?"
_DAG_AND_NODES = (
    "WITH RECURSIVE below (number) AS (SELECT :cluster UNION SELECT id FROM clusters, below WHERE dag = number)"
    " SELECT number FROM below"
)
_QUEUED_CLUSTERS = "SELECT id, record FROM clusters WHERE EXISTS (SELECT 1 FROM jobs WHERE cluster = id) ORDER BY id"
_SAVED_JOBS = "SELECT record FROM jobs WHERE cluster = ? AND record NOT NULL ORDER BY proc"
_SWEEP = (
    "SELECT names, lines, (SELECT '[' || group_concat(proc) || ']' FROM jobs WHERE cluster = sweeps.cluster)"
    " FROM sweeps WHERE cluster = ?"
)
_FIRST_EVENTS_DUE = "SELECT cluster, proc, min(number) FROM events GROUP BY cluster, proc"
_decode_job = msgspec.json.Decoder(Job).decode
_decode_cluster = msgspec.json.Decoder(ClusterRecord).decode
_decode_event = msgspec.json.Decoder(LogEvent).decode
_decode_outputs = msgspec.json.Decoder(Outputs).decode


class QueueStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.batches = BatchStore(database)

    def setting(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def remember(self, name: str, value: float | str) -> None:
        self._database.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))

    def kept(self, kind: Kind, shape: type[T]) -> dict[str, T]:
        rows = self._database.execute("SELECT name, record FROM records WHERE kind = ?", (kind,))
        return {name: msgspec.json.decode(record, type=shape) for name, record in rows}

    def load(self) -> JobQueue:
        return JobQueue(self.queued_clusters(), self.setting("checkpoint_quota"))

    def queued_clusters(self) -> list[Cluster]:
        """With their jobs."""
        rows = self._database.execute(_QUEUED_CLUSTERS).fetchall()
        clusters = {number: self._with_jobs(Cluster(_decode_cluster(record))) for number, record in rows}
        for number, proc, first_due in self._database.execute(_FIRST_EVENTS_DUE):
            if (jobs := clusters[number].jobs).is_unmade(proc):
                jobs.set_told(proc, is_told=False)
            else:
                jobs[proc].events_delivered = first_due - 1
        return list(clusters.values())

    def commit(self, writes: Iterable[Write]) -> None:
        with transaction(self._database) as database:
            write_all(database, self.batches, writes)

    def commit_unsynced(self, writes: Iterable[Write]) -> None:
        """A power cut may undo it, whole, until the next `commit`."""
        self._database.execute("PRAGMA synchronous = NORMAL")
        try:
            self.commit(writes)
        finally:
            self._database.execute("PRAGMA synchronous = FULL")

    def suit_a_large_pool(self) -> None:
        """Its commits write the same pages again and again, which a longer log copies to the database only once."""
        self._database.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES_OF_A_LARGE_POOL}")
        self._database.execute(f"PRAGMA cache_size = {_CACHED_PAGES_OF_A_LARGE_POOL}")

    def reserve_cluster(self, home: str, key: str) -> int:
        self._database.execute("INSERT OR IGNORE INTO reservations VALUES (NULL, ?, ?)", (home, key))
        row = self._database.execute("SELECT cluster FROM reservations WHERE home = ? AND key = ?", (home, key))
        return int(row.fetchone()[0])

    def give_back_cluster(self, home: str, key: str) -> None:
        self._database.execute(
            "DELETE FROM reservations WHERE home = ? AND key = ? AND cluster NOT IN (SELECT id FROM clusters)",
            (home, key),
        )

    def is_reserved(self, cluster: int, home: str) -> bool:
        query = "SELECT 1 FROM reservations WHERE cluster = ? AND home = ?"
        return self._database.execute(query, (cluster, home)).fetchone() is not None

    def owner_of(self, cluster: int) -> str | None:
        """None if no such cluster was ever queued, or its key has been pruned."""
        row = self._database.execute("SELECT owner FROM clusters WHERE id = ?", (cluster,)).fetchone()
        return str(row[0]) if row else None

    def cluster(self, number: int) -> Cluster | None:
        """Without its jobs, which may have left the queue. None once they have left the history too."""
        row = self._database.execute("SELECT record FROM clusters WHERE id = ?", (number,)).fetchone()
        return Cluster(_decode_cluster(row[0])) if row and row[0] else None

    def deliveries(self, home: str, after: int, queue: JobQueue) -> list[Delivery]:
        rows = self._database.execute(
            "SELECT cursor, cluster, proc, number, at, event, outputs FROM events"
            " WHERE home = ? AND cursor > ? ORDER BY cursor LIMIT ?",
            (home, after, _DELIVERIES_AT_ONCE),
        )
        found = []
        for cursor, cluster, proc, number, at, event, outputs in rows:
            job = queue.clusters[cluster].jobs.made.get(proc)
            files = _decode_outputs(outputs) if outputs else None
            abandoned = job is not None and job.status == JobStatus.REMOVED
            found.append(Delivery(cursor, JobId(cluster, proc), number, at, _decode_event(event), files, abandoned))
        return found

    def undelivered_outputs(self, owner: str | None = None) -> Iterator[Outputs]:
        query = (
            "SELECT outputs FROM events WHERE outputs IS NOT NULL"
            " AND (:owner IS NULL OR :owner = (SELECT owner FROM clusters WHERE id = cluster))"
        )
        for (outputs,) in self._database.execute(query, {"owner": owner}):
            yield _decode_outputs(outputs)

    def history(
        self, pattern: JobPattern | None, owner: str | None, limit: int, *, with_nodes: bool = False
    ) -> Iterator[ClassAd]:
        """Newest first. Each is read only when it is asked for, and the store may be written in between."""
        cluster, proc = pattern or (None, None)
        wanted = {"cluster": cluster, "proc": proc, "owner": owner}
        conditions = "".join(f" AND {column} = :{column}" for column, value in wanted.items() if value is not None)
        if with_nodes and not proc and self._database.execute(_ANY_NODE, (cluster,)).fetchone():
            conditions = f" AND cluster IN ({_DAG_AND_NODES})"
        cluster_numbered = lru_cache(_CLUSTERS_KEPT)(self.cluster)
        for position in self._positions(conditions, wanted, limit):
            for (record,) in self._database.execute(_AT_POSITION, (position,)).fetchall():
                job = _decode_job(record)
                if found := cluster_numbered(job.id.cluster):
                    yield found.ad_of(job)

    def was_pruned(self, pattern: JobPattern) -> bool:
        """Of jobs that are in neither the queue nor the history. False once even their cluster's number has gone."""
        if cluster := self.cluster(pattern.cluster):
            return (pattern.proc or 0) < cluster.record.size
        return self.owner_of(pattern.cluster) is not None

    def _with_jobs(self, cluster: Cluster) -> Cluster:
        """As if all their events had been delivered."""
        number, jobs = cluster.record.id, cluster.jobs
        for (record,) in self._database.execute(_SAVED_JOBS, (number,)):
            job = _decode_job(record)
            job.events_delivered = job.events_logged
            jobs.made[job.id.proc] = job
        for names, lines, procs in self._database.execute(_SWEEP, (number,)):
            sweep = Sweep(number, msgspec.json.decode(names), lines)
            jobs.take_sweep(sweep, cluster.record.size, msgspec.json.decode(procs), is_told=True)
        return cluster

    def _positions(self, conditions: str, wanted: dict[str, Any], limit: int) -> Iterator[int]:
        query = (
            f"SELECT position FROM history, clusters WHERE id = cluster{conditions} AND position < :before"
            " ORDER BY position DESC LIMIT :size"
        )
        before, size = 1 << 62, _FIRST_POSITIONS
        while size := min(size, limit):
            page = self._database.execute(query, {**wanted, "before": before, "size": size}).fetchall()
            yield from (position for (position,) in page)
            if len(page) < size:
                return
            before, limit, size = page[-1][0], limit - size, _LATER_POSITIONS
