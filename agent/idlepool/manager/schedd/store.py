"""The queue on disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

import msgspec

from idlepool.classad import ClassAd
from idlepool.database import transaction
from idlepool.formats.userlog import LogEvent
from idlepool.manager.instructions import (
    ArchiveJob,
    ForgetEvents,
    JoinBatch,
    Keep,
    Kind,
    NoteMishap,
    QueueEvent,
    SaveBatch,
    SaveCluster,
    SaveJob,
    Write,
)
from idlepool.manager.schedd.batch_store import BatchStore
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Cluster, ClusterRecord, Job
from idlepool.protocol.api import Delivery
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId, JobPattern, JobStatus

T = TypeVar("T")

_DELIVERIES_AT_ONCE = 500
_CLUSTERS_KEPT = 256
_FIRST_POSITIONS, _LATER_POSITIONS = 1000, 50_000
_AT_POSITION = "SELECT record FROM history WHERE position = ?"
_ANY_NODE = "SELECT 1 FROM clusters WHERE dag = ?"
_DAG_AND_NODES = (
    "WITH RECURSIVE below (number) AS (SELECT :cluster UNION SELECT id FROM clusters, below WHERE dag = number)"
    " SELECT number FROM below"
)
_encode = msgspec.json.Encoder().encode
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
        clusters = self._database.execute(
            "SELECT record FROM clusters WHERE id IN (SELECT cluster FROM jobs) ORDER BY id"
        )
        jobs = self._database.execute("SELECT record FROM jobs ORDER BY cluster, proc")
        quota = self.setting("checkpoint_quota")
        return JobQueue(
            (_decode_cluster(row[0]) for row in clusters), map(_decode_job, chain.from_iterable(jobs)), quota
        )

    def commit(self, writes: Iterable[Write]) -> None:
        # A job or a record is written as it now is, so once is enough.
        jobs: dict[JobId, Job] = {}
        records: dict[tuple[Kind, str], object] = {}
        with transaction(self._database) as database:
            for write in writes:
                match write:
                    case SaveJob(job):
                        jobs[job.id] = job
                    case QueueEvent(home, job_id, number, at, event, outputs):
                        row = (home, *job_id, number, at, _encode(event), outputs and _encode(outputs))
                        database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
                    case ForgetEvents(job_id, through):
                        database.execute(
                            "DELETE FROM events WHERE cluster = ? AND proc = ? AND number <= ?", (*job_id, through)
                        )
                    case ArchiveJob(job):
                        jobs.pop(job.id, None)
                        database.execute("DELETE FROM jobs WHERE cluster = ? AND proc = ?", job.id)
                        database.execute("INSERT INTO history VALUES (NULL, ?, ?, ?)", (*job.id, _encode(job)))
                    case Keep(kind, name, None):
                        records.pop((kind, name), None)
                        database.execute("DELETE FROM records WHERE kind = ? AND name = ?", (kind, name))
                    case Keep(kind, name, value):
                        records[kind, name] = value
                    case SaveBatch() | JoinBatch() | NoteMishap():
                        self.batches.write(write)
                    case SaveCluster(record):
                        columns = (record.id, record.owner, _encode(record), record.dag)
                        database.execute("INSERT INTO clusters VALUES (?, ?, ?, ?)", columns)
            database.executemany(
                "REPLACE INTO jobs VALUES (?, ?, ?)", ((*at, _encode(job)) for at, job in jobs.items())
            )
            database.executemany(
                "REPLACE INTO records VALUES (?, ?, ?)", ((*at, _encode(value)) for at, value in records.items())
            )

    def commit_unsynced(self, writes: Iterable[Write]) -> None:
        """A power cut may undo it, whole, until the next `commit`."""
        self._database.execute("PRAGMA synchronous = NORMAL")
        try:
            self.commit(writes)
        finally:
            self._database.execute("PRAGMA synchronous = FULL")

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
            job = queue.clusters[cluster].jobs[proc]
            files = _decode_outputs(outputs) if outputs else None
            abandoned = job.status == JobStatus.REMOVED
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
