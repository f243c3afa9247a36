"""Turning a commit's writes into as few statements as they need."""

import sqlite3
from collections.abc import Iterable

import msgspec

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
    SaveSweep,
    Write,
)
from idlepool.manager.schedd.batch_store import BatchStore
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ids import JobId

_SAVE_JOB = "INSERT INTO jobs VALUES (?, ?, ?) ON CONFLICT (cluster, proc) DO UPDATE SET record = excluded.record"
_KEEP = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (kind, name) DO UPDATE SET record = excluded.record"
_PROCS = "WITH RECURSIVE procs (proc) AS (SELECT 0 UNION ALL SELECT proc + 1 FROM procs LIMIT ?)"
_DROP_SWEEP = "DELETE FROM sweeps WHERE cluster = ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE cluster = sweeps.cluster)"
_encode = msgspec.json.Encoder().encode


def write_all(database: sqlite3.Connection, batch_store: BatchStore, writes: Iterable[Write]) -> None:
    """Within the caller's transaction. A job, a batch or a record is written as it now is, so once is enough."""
    jobs: dict[JobId, Job] = {}
    batches: dict[int, SaveBatch] = {}
    records: dict[tuple[Kind, str], object] = {}
    events, forgotten, archived = list[QueueEvent](), list[tuple[int, int, int]](), list[Job]()
    for write in writes:
        match write:
            case SaveJob():
                jobs[write.job.id] = write.job
            case QueueEvent():
                events.append(write)
            case ForgetEvents():
                forgotten.append((*write.job, write.through))
            case Keep():
                records[write.kind, write.name] = write.value
            case ArchiveJob():
                jobs.pop(write.job.id, None)
                archived.append(write.job)
            case SaveBatch(batch):
                batches.pop(batch.id, None)  # They are numbered in the order of their ends.
                batches[batch.id] = write
            case JoinBatch() | NoteMishap():
                batch_store.write(write)
            case SaveCluster(record):
                columns = (record.id, record.owner, _encode(record), record.dag)
                database.execute("INSERT INTO clusters VALUES (?, ?, ?, ?)", columns)
            case SaveSweep():
                _queue_events(database, events)
                events = []
                _save_sweep(database, write)
    _queue_events(database, events)
    if forgotten:
        database.executemany("DELETE FROM events WHERE cluster = ? AND proc = ? AND number <= ?", forgotten)
    if jobs:
        database.executemany(_SAVE_JOB, ((*at, _encode(job)) for at, job in jobs.items()))
    if archived:
        _archive(database, archived)
    for each in batches.values():
        batch_store.write(each)
    for key, value in records.items():
        if value is None:
            database.execute("DELETE FROM records WHERE kind = ? AND name = ?", key)
        else:
            database.execute(_KEEP, (*key, _encode(value)))


def _queue_events(database: sqlite3.Connection, events: list[QueueEvent]) -> None:
    if events:
        database.executemany(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (
                (it.home, *it.job, it.number, it.at, _encode(it.event), it.outputs and _encode(it.outputs))
                for it in events
            ),
        )


def _save_sweep(database: sqlite3.Connection, write: SaveSweep) -> None:
    sweep = write.sweep
    database.execute("INSERT INTO sweeps VALUES (?, ?, ?)", (sweep.cluster, _encode(sweep.names), sweep.lines))
    database.execute(f"{_PROCS} INSERT INTO jobs SELECT ?, proc, NULL FROM procs", (write.size, sweep.cluster))
    database.execute(
        f"{_PROCS} INSERT INTO events SELECT NULL, ?, ?, proc, 1, ?, ?, NULL FROM procs",
        (write.size, write.home, sweep.cluster, write.at, _encode(write.event)),
    )


def _archive(database: sqlite3.Connection, jobs: list[Job]) -> None:
    database.executemany("DELETE FROM jobs WHERE cluster = ? AND proc = ?", (job.id for job in jobs))
    database.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?)", ((*job.id, _encode(job)) for job in jobs))
    database.executemany(_DROP_SWEEP, {(job.id.cluster,) for job in jobs})
