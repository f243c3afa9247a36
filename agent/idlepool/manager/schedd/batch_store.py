"""Batches on disk. One is kept for as long as any of its jobs is in the queue or the history."""

import sqlite3
from collections.abc import Iterable

import msgspec

from idlepool.manager.instructions import JoinBatch, NoteMishap, SaveBatch
from idlepool.manager.schedd.records import BatchRecord, ClusterRecord, Job
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobId
from idlepool.protocol.overview import JobState

_decode_batch = msgspec.json.Decoder(BatchRecord).decode
_decode_job = msgspec.json.Decoder(Job).decode
_UPDATE_IF_OPEN = "UPDATE batches SET record = ? WHERE id = ? AND ended IS NULL"
"""Which leaves the indexes alone."""
_BATCH_OF = "(SELECT batch FROM batch_clusters WHERE cluster = :cluster)"


class _Heading(msgspec.Struct):
    owner: str
    home: str
    queued_at: int
    size: int
    ad: AdJson
    host: str = ""


class BatchStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def write(self, write: SaveBatch | JoinBatch | NoteMishap) -> None:
        """Within the caller's transaction. Batches are numbered as they end."""
        match write:
            case SaveBatch(record):
                encoded = msgspec.json.encode(record)
                if record.has_ended or not self._database.execute(_UPDATE_IF_OPEN, (encoded, record.id)).rowcount:
                    self._database.execute(
                        "REPLACE INTO batches VALUES"
                        " (?, ?, CASE WHEN ? THEN (SELECT coalesce(max(ended), 0) + 1 FROM batches) END, ?)",
                        (record.id, record.owner, record.has_ended, encoded),
                    )
            case JoinBatch(cluster, batch):
                self._database.execute("REPLACE INTO batch_clusters VALUES (?, ?)", (cluster, batch))
            case NoteMishap(batch, state, job):
                self._database.execute("REPLACE INTO mishaps VALUES (?, ?, ?, ?)", (batch, state, *job))

    def prune(self, jobs: list[JobId]) -> None:
        """Within the transaction that has taken these from the history, and emptied the clusters that have no more."""
        self._database.executemany(
            f"DELETE FROM mishaps WHERE batch = {_BATCH_OF} AND state IN ('failed', 'removed')"
            " AND cluster = :cluster AND proc = :proc",
            (job._asdict() for job in jobs),
        )
        for cluster in {job.cluster for job in jobs}:
            for (batch,) in self._database.execute(
                "SELECT batch FROM batch_clusters WHERE cluster = ?"
                " AND NOT EXISTS (SELECT 1 FROM clusters WHERE id = cluster AND length(record))",
                (cluster,),
            ).fetchall():
                self._database.execute("DELETE FROM batch_clusters WHERE cluster = ?", (cluster,))
                self._database.execute(
                    "DELETE FROM batches WHERE id = ? AND NOT EXISTS (SELECT 1 FROM batch_clusters WHERE batch = id)",
                    (batch,),
                )

    def erase_some_of(self, owner: str, rows: int) -> bool:
        """Of a user whose history is gone, within the caller's transaction. False once nothing is left."""
        query = "SELECT id FROM batches WHERE owner = ? LIMIT ?"
        found = self._database.execute(query, (owner, rows)).fetchall()
        for (batch,) in found:
            for table, key in (("mishaps", "batch, state, cluster, proc"), ("batch_clusters", "cluster")):
                some = f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE batch = ? LIMIT ?)"
                if (rows := rows - self._database.execute(some, (batch, rows)).rowcount) <= 0:
                    return True
            self._database.execute("DELETE FROM batches WHERE id = ?", (batch,))
        return bool(found)

    def by_cluster(self, clusters: Iterable[int]) -> dict[int, BatchRecord]:
        return {cluster: record for cluster in clusters if (record := self.of_cluster(cluster))}

    def of_cluster(self, cluster: int) -> BatchRecord | None:
        query = f"SELECT record FROM batches WHERE id = coalesce({_BATCH_OF}, :cluster)"
        row = self._database.execute(query, {"cluster": cluster}).fetchone()
        return _decode_batch(row[0]) if row else None

    def ended(self, owner: str | None, before: int | None, limit: int) -> list[tuple[int, BatchRecord]]:
        """Last to end first, each with its number in that order."""
        rows = self._database.execute(
            f"SELECT ended, record FROM batches WHERE {'' if owner is None else 'owner = :owner AND'} ended < :before"
            " ORDER BY ended DESC LIMIT :limit",
            {"owner": owner, "before": 1 << 62 if before is None else before, "limit": limit},
        )
        return [(number, _decode_batch(record)) for number, record in rows]

    def jobs_gone(self, batch: int, start: JobId, limit: int) -> list[tuple[JobId, JobState]]:
        """Those in the history from `start` on, by id. A DAG's own job is among them, as if it had succeeded."""
        found: list[tuple[JobId, JobState]] = []
        query = (
            "SELECT history.cluster, proc, (SELECT state FROM mishaps WHERE batch = :batch"
            " AND state IN ('failed', 'removed') AND cluster = history.cluster AND proc = history.proc)"
            " FROM batch_clusters AS part CROSS JOIN history ON history.cluster = part.cluster"
            " WHERE part.batch = :batch AND {} ORDER BY part.cluster, proc LIMIT :limit"
        )
        for condition in ("part.cluster = :cluster AND proc >= :proc", "part.cluster > :cluster"):
            values = {"batch": batch, "limit": limit - len(found), **start._asdict()}
            rows = self._database.execute(query.format(condition), values)
            found += [(JobId(cluster, proc), state or "completed") for cluster, proc, state in rows]
        return found

    def mishaps(self, batch: int, state: JobState, start: JobId, limit: int) -> list[JobId]:
        rows = self._database.execute(
            "SELECT cluster, proc FROM mishaps WHERE batch = ? AND state = ? AND (cluster, proc) >= (?, ?)"
            " ORDER BY cluster, proc LIMIT ?",
            (batch, state, *start, limit),
        )
        return [JobId(*row) for row in rows]

    def archived(self, job: JobId) -> Job | None:
        row = self._database.execute("SELECT record FROM history WHERE cluster = ? AND proc = ?", job).fetchone()
        return _decode_job(row[0]) if row else None

    def heading_of(self, cluster: int) -> ClusterRecord | None:
        """Without its inputs, of which a sweep has many thousands."""
        row = self._database.execute("SELECT record FROM clusters WHERE id = ?", (cluster,)).fetchone()
        if not (row and row[0]):
            return None
        it = msgspec.json.decode(row[0], type=_Heading)
        return ClusterRecord(cluster, it.owner, it.home, it.queued_at, it.size, it.ad, [], it.host)
