"""Making an earlier copy of the store safe to go on from, when the pool has since given out numbers that it lacks.

Nobody knows how far those numbers got. So each counter leaps by more than it could have counted in the time, which
also keeps a second restore of the same backup clear of the first.
"""

import secrets
import sqlite3
from datetime import UTC, datetime

from idlepool.database import transaction
from idlepool.formats import userlog
from idlepool.manager.instructions import Keep, QueueEvent, SaveJob
from idlepool.manager.schedd.catching_up import Restore, number_past
from idlepool.manager.schedd.store import QueueStore

_MOST_CLUSTERS_A_SECOND = 100
_CLOCK_ERROR_SECONDS = 1000


def last_cluster(database: sqlite3.Connection) -> int:
    query = "SELECT max(number) FROM (SELECT cluster AS number FROM reservations UNION ALL SELECT id FROM clusters)"
    return int(database.execute(query).fetchone()[0] or 0)


def rewind(database: sqlite3.Connection, taken_at: float, now: float, last_known_cluster: int = 0) -> Restore:
    """Attempts that were under way keep their ids, and go on if their machines still have them."""
    store, last = QueueStore(database), last_cluster(database)
    now = max([now, taken_at, *(each.at + 1 for each in store.kept("restore", Restore).values())])
    leap = int((now - taken_at + _CLOCK_ERROR_SECONDS) * _MOST_CLUSTERS_A_SECOND)
    restore = Restore(now, taken_at, last, max(last + leap, last_known_cluster + 1))
    with transaction(database):
        database.execute("INSERT INTO reservations VALUES (?, '', ?)", (restore.leapt_to, secrets.token_hex(16)))
        database.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
        database.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (number_past(now),))
        database.execute("DELETE FROM browsers")  # Any of them may have signed out since.
        store.remember("epoch", secrets.randbits(31))
    queue = store.load()
    moment = f"{datetime.fromtimestamp(taken_at, UTC):%Y-%m-%d %H:%M} UTC"
    writes: list[Keep | QueueEvent | SaveJob] = [Keep("restore", repr(now), restore)]
    for cluster in queue.clusters.values():
        for job in (job for job in cluster.jobs.values() if not job.is_over):
            job.events_logged = max(job.events_logged, number_past(now)) + 1
            remark = userlog.Remark(f"The pool was restored to {moment}, when this job was {job.status.name.lower()}.")
            writes += QueueEvent(cluster.record.home, job.id, job.events_logged, now, remark, None), SaveJob(job)
    store.commit(writes)
    return restore


def cancel_invites(database: sqlite3.Connection, now: float) -> int:
    """Any of them may have been used up or revoked since."""
    query = "UPDATE invites SET revoked = 1 WHERE NOT revoked AND uses_left > 0 AND expires > ?"
    return database.execute(query, (now,)).rowcount
