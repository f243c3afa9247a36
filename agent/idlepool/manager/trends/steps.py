"""The history on disk: sums in steps of five minutes, an hour and a day.

Whatever is recorded is added to a step of each width at once, so no width is ever made from another. Each width keeps
the steps that were written last, not those with the latest dates, so a clock that leaps costs one step and no more.
"""

import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from idlepool.database import transaction
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.trends.tally import Totals
from idlepool.protocol.trends import Period


class Scale(NamedTuple):
    width: int
    shown: int
    kept: int

    def step_at(self, wall: float) -> int:
        return int(wall // self.width) * self.width

    def times(self, now: float) -> range:
        end = self.step_at(now) + self.width
        return range(end - self.shown * self.width, end, self.width)


SCALES: dict[Period, Scale] = {
    "day": Scale(300, 288, 300),
    "week": Scale(3600, 168, 180),
    "year": Scale(86400, 365, 1100),
}
TOTALS = ", ".join(Totals._fields)
_EVER = 0
"""The width, and the start, of each user's one row for all that has been recorded."""


class Seen(NamedTuple):
    """For how long the pool was watched, and each of the rest times the seconds for which it was so."""

    seconds: float = 0
    with_owners: float = 0
    free: float = 0
    working: float = 0
    withheld: float = 0
    waiting_jobs: float = 0


def _adding(table: str, key: tuple[str, ...], replaced: str, summed: tuple[str, ...]) -> str:
    columns = (*key, replaced, *summed)
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in summed)
    return (
        f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {replaced} = coalesce(excluded.{replaced}, {replaced}), {sums}"
    )


_ADD_TO_POOL = _adding("trend_steps", ("width", "start"), "written", (*Seen._fields, *Totals._fields))
_ADD_TO_USER = _adding("trend_users", ("width", "start", "user"), "priority", Totals._fields)


def ever(database: sqlite3.Connection) -> dict[str, Totals]:
    rows = database.execute(f"SELECT user, {TOTALS} FROM trend_users WHERE width = {_EVER}")
    return {row[0]: Totals(*row[1:]) for row in rows}


def last_written(database: sqlite3.Connection) -> int | None:
    """The start of that step, of the finest width."""
    query = "SELECT start FROM trend_steps WHERE width = ? ORDER BY written DESC LIMIT 1"
    row = database.execute(query, (SCALES["day"].width,)).fetchone()
    return row[0] if row else None


def record(database: sqlite3.Connection, at: float, seen: Seen, priorities: Mapping[str, float]) -> Totals:
    """Adds whatever the committed totals hold that the history does not, and returns the sum of that."""
    with transaction(database):
        recorded, nothing = ever(database), Totals()
        totals = QueueStore(database).kept("usage", Totals)
        gains = {user: each.beyond(recorded.get(user, nothing)) for user, each in totals.items()}
        gains = {user: gain for user, gain in gains.items() if gain != nothing}
        gained = Totals(*map(sum, zip(*gains.values(), strict=True)))
        if not (gains or seen.seconds):
            return gained
        database.executemany(_ADD_TO_USER, ((_EVER, _EVER, user, None, *gain) for user, gain in gains.items()))
        (written,) = database.execute("SELECT coalesce(max(written), 0) + 1 FROM trend_steps").fetchone()
        users = [(user, priorities.get(user), *gains.get(user, nothing)) for user in gains.keys() | priorities.keys()]
        for scale in SCALES.values():
            step = scale.width, scale.step_at(at)
            database.execute(_ADD_TO_POOL, (*step, written, *seen, *gained))
            database.executemany(_ADD_TO_USER, ((*step, *row) for row in users))
            _prune(database, scale)
    return gained


def _prune(database: sqlite3.Connection, scale: Scale) -> None:
    query = "SELECT width, start FROM trend_steps WHERE width = ? ORDER BY written DESC LIMIT -1 OFFSET ?"
    stale = database.execute(query, (scale.width, scale.kept)).fetchall()
    for table in ("trend_steps", "trend_users") if stale else ():
        database.executemany(f"DELETE FROM {table} WHERE width = ? AND start = ?", stale)
