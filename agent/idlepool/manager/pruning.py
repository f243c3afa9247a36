"""Keeps the store from growing for ever. Nothing that is queued or undelivered is touched.

A cluster goes in two stages. When the last of its jobs leaves the history, its record is emptied. Its number and its
submit key stay until they are a week old, since they are what keeps a repeated submit from being queued twice.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus

import msgspec

from idlepool.database import transaction
from idlepool.manager.instructions import Keep
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.store import QueueStore
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobPattern

log = logging.getLogger(__name__)

DEFAULT_HISTORY_JOBS = 1_000_000
KEY_DAYS = 7
ROWS_A_STEP = 200
_DAY_SECONDS = 86400
_DEAD_INVITE_SECONDS = 365 * _DAY_SECONDS
"""A lab image may bring one long after, and should be told that it has expired."""
_SECONDS_BETWEEN_ROUNDS = 60
_SECONDS_BETWEEN_STEPS = 0.02


def refuse_if_pruned(store: QueueStore, pattern: JobPattern) -> None:
    """For jobs that are in neither the queue nor the history."""
    if store.was_pruned(pattern):
        most = store.setting("history_jobs") or DEFAULT_HISTORY_JOBS
        cause = f"job {pattern} is over, and has since left the history, which keeps the last {most:,} jobs"
        raise Refused(HTTPStatus.GONE, Refusal(cause, "Its log, if it has one, says how it ended."))


class _Day(msgspec.Struct, frozen=True):
    """Days are counted as they are seen, so a clock that leaps, or a manager that is off, ages a key by one at most."""

    began: float
    last_cluster: int


class Pruner:
    def __init__(self, database: sqlite3.Connection, queue: Callable[[], JobQueue]) -> None:
        self._database, self._store, self._queue = database, QueueStore(database), queue
        self._keys_pruned_for: _Day | None = None

    async def run(self) -> None:
        last_trouble = ""
        while True:
            try:
                for _ in self.steps(time.time()):
                    await asyncio.sleep(_SECONDS_BETWEEN_STEPS)
                last_trouble = ""
            except sqlite3.Error as failure:
                if str(failure) != last_trouble:
                    log.warning("Could not prune the history: %s", last_trouble := str(failure))
            await asyncio.sleep(_SECONDS_BETWEEN_ROUNDS)

    def steps(self, now: float) -> Iterator[None]:
        """One round, which yields between its transactions."""
        while self._prune_history():
            yield
        days = self._count_days(now)
        if len(days) > KEY_DAYS and (week_ago := days[0]) != self._keys_pruned_for:
            number = 0
            # The last cluster of that day stays, so that no number is ever given out again.
            while number < week_ago.last_cluster:
                number = self._prune_keys(number, week_ago.last_cluster)
                yield
            long_ago = min(each.began for each in days) - _DEAD_INVITE_SECONDS
            self._database.execute("DELETE FROM invites WHERE expires < ?", (long_ago,))
            self._keys_pruned_for = week_ago

    def _prune_history(self) -> bool:
        oldest = self._database.execute(
            "SELECT position, cluster, proc FROM history WHERE position <= (SELECT max(position) FROM history) - ?"
            " ORDER BY position LIMIT ?",
            (self._store.setting("history_jobs") or DEFAULT_HISTORY_JOBS, ROWS_A_STEP),
        ).fetchall()
        if not oldest:
            return False
        with transaction(self._database) as database:
            database.execute("DELETE FROM history WHERE position <= ?", (oldest[-1][0],))
            database.executemany(
                "UPDATE clusters SET record = x'' WHERE id = ?"
                " AND NOT EXISTS (SELECT 1 FROM history WHERE cluster = id)"
                " AND NOT EXISTS (SELECT 1 FROM jobs WHERE cluster = id)",
                {(cluster,) for _, cluster, _ in oldest},
            )
            self._store.batches.prune([JobId(cluster, proc) for _, cluster, proc in oldest])
        return True

    def _count_days(self, now: float) -> list[_Day]:
        days = self._store.kept("pruning", list[_Day]).get("days", [])
        if not days or abs(now - days[-1].began) >= _DAY_SECONDS:
            (last_cluster,) = self._database.execute("SELECT max(id) FROM clusters").fetchone()
            days = [*days[-KEY_DAYS:], _Day(now, last_cluster or 0)]
            self._store.commit([Keep("pruning", "days", days)])
        return days

    def _prune_keys(self, first: int, horizon: int) -> int:
        """Returns the number to go on from."""
        query = "SELECT cluster FROM reservations WHERE cluster >= ? ORDER BY cluster LIMIT 1 OFFSET ?"
        following = self._database.execute(query, (first, ROWS_A_STEP)).fetchone()
        end = min(following[0], horizon) if following else horizon
        unused = self._database.execute(
            "SELECT cluster, home FROM reservations WHERE cluster >= ? AND cluster < ?"
            " AND NOT EXISTS (SELECT 1 FROM clusters WHERE id = cluster AND length(record))",
            (first, end),
        ).fetchall()
        # A DAG sends a node again however long it has slept. A reservation with no home marks a restore's leap.
        dags = {home: self._first_dag_of(home) or end for home in {home for _, home in unused}}
        lapsed = [(cluster,) for cluster, home in unused if home and cluster < dags[home]]
        with transaction(self._database) as database:
            database.executemany("DELETE FROM reservations WHERE cluster = ?", lapsed)
            database.execute(
                "DELETE FROM clusters WHERE id >= ? AND id < ? AND NOT length(record)"
                " AND NOT EXISTS (SELECT 1 FROM reservations WHERE cluster = id)",
                (first, end),
            )
        return int(end)

    def _first_dag_of(self, home: str) -> int | None:
        queue = self._queue()
        return min((each for each in queue.open_clusters.get(home, ()) if queue.clusters[each].is_dag), default=None)
