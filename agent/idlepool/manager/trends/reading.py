"""Answers from the history. They read only the database, so they can be had off the event loop."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta

from idlepool.errors import UserError
from idlepool.manager.trends.steps import SCALES, TOTALS, Scale, Seen, ever
from idlepool.manager.trends.tally import Totals
from idlepool.protocol.trends import (
    Period,
    PoolTrend,
    Series,
    TrendQuery,
    Usage,
    UsageQuery,
    UsageRow,
    UserTrend,
    UserTrends,
    Work,
)

MOST_ROWS = 200_000
_MS_AN_HOUR = 3_600_000
_SUMS = ", ".join(f"sum({name})" for name in Totals._fields)
_WITHIN = "width = ? AND start >= ? AND start < ?"
_START_OF = {None: "0", "day": "start", "month": "0 + strftime('%s', start, 'unixepoch', 'start of month')"}


def _in_hours(totals: Totals) -> tuple[float, float, float, int, int]:
    given, kept, lost, finished, evictions = totals
    return given / _MS_AN_HOUR, kept / _MS_AN_HOUR, lost / _MS_AN_HOUR, finished, evictions


def _sum(parts: Iterable[Totals]) -> Work:
    return Work(*_in_hours(Totals(*map(sum, zip(*parts, strict=True)))))


def _steps(database: sqlite3.Connection, times: range) -> dict[int, tuple[Seen, Totals]]:
    query = f"SELECT start, {', '.join(Seen._fields)}, {TOTALS} FROM trend_steps WHERE {_WITHIN}"
    rows, middle = database.execute(query, (times.step, times.start, times.stop)), 1 + len(Seen._fields)
    return {row[0]: (Seen(*row[1:middle]), Totals(*row[middle:])) for row in rows}


def pool_trend(database: sqlite3.Connection, period: Period, now: float) -> PoolTrend:
    times = SCALES[period].times(now)
    steps = _steps(database, times)

    def mean(name: str) -> Series:
        seen = (steps[at][0] if at in steps else Seen() for at in times)
        return [round(getattr(each, name) / each.seconds, 3) if each.seconds else None for each in seen]

    def hours(name: str) -> Series:
        return [getattr(steps[at][1], name) / _MS_AN_HOUR if at in steps else None for at in times]

    return PoolTrend(
        times.step,
        list(times),
        with_owners=mean("with_owners"),
        free=mean("free"),
        working=mean("working"),
        withheld=mean("withheld"),
        waiting_jobs=mean("waiting_jobs"),
        core_hours=hours("given"),
        kept_core_hours=hours("kept"),
        lost_core_hours=hours("lost"),
        total=_sum(totals for _, totals in steps.values()),
        ever=_sum(ever(database).values()),
    )


def user_trends(
    database: sqlite3.Connection, query: TrendQuery, caller: str, resting: Mapping[str, float], now: float
) -> UserTrends:
    """`resting` has each user's priority with no usage to their name."""
    times = SCALES[query.period].times(now)
    steps = _steps(database, times)
    watched = {at: seen.seconds for at, (seen, _) in steps.items() if seen.seconds}
    ranked = database.execute(
        f"SELECT user, {_SUMS} FROM trend_users WHERE {_WITHIN} GROUP BY user ORDER BY 2 DESC, 1",
        (times.step, times.start, times.stop),
    ).fetchall()
    listed = [row for place, row in enumerate(ranked) if place < query.most_users or row[0] == caller]
    unlisted = {at: totals.given for at, (_, totals) in steps.items()}

    def cores(given_at: Callable[[int], int]) -> Series:
        return [round(given_at(at) / 1000 / watched[at], 3) if at in watched else None for at in times]

    def trend_of(user: str, total: Totals) -> UserTrend:
        rows = database.execute(
            "SELECT start, given, priority FROM trend_users"
            f" WHERE width = ? AND user = ? AND start IN (SELECT start FROM trend_steps WHERE {_WITHIN})",
            (times.step, user, times.step, times.start, times.stop),
        ).fetchall()
        given, priority = {row[0]: row[1] for row in rows}, {row[0]: row[2] for row in rows}
        for at, amount in given.items():
            unlisted[at] -= amount
        priorities = [(priority.get(at) or resting.get(user)) if at in watched else None for at in times]
        return UserTrend(user, cores(lambda at: given.get(at, 0)), priorities, _sum([total]))

    users = [trend_of(row[0], Totals(*row[1:])) for row in listed]
    return UserTrends(times.step, list(times), users, len(ranked) - len(users), cores(unlisted.__getitem__))


def usage(database: sqlite3.Connection, query: UsageQuery, now: float) -> Usage:
    scale, start, end = _bounds(database, query, now)
    found = database.execute(
        f"SELECT {_START_OF[query.by]}, user, {_SUMS} FROM trend_users WHERE {_WITHIN}"
        f" AND {' + '.join(Totals._fields)} > 0 GROUP BY 1, 2 ORDER BY 1, 3 DESC, 2 LIMIT {MOST_ROWS + 1}",
        (scale.width, start, end),
    ).fetchall()
    if len(found) > MOST_ROWS:
        raise UserError(f"that would be over {MOST_ROWS:,} rows", fix="Ask for a shorter time, or by month.")
    if start <= now < end <= now + scale.width:
        end = int(now)
    rows = [
        UsageRow(*_in_hours(Totals(*sums)), user=user, start=max(at, start), end=min(_end_of(at, query.by) or end, end))
        for at, user, *sums in found
    ]
    return Usage(start, end, rows, _sum(Totals(*row[2:]) for row in found))


def _bounds(database: sqlite3.Connection, query: UsageQuery, now: float) -> tuple[Scale, int, int]:
    """The finest steps that reach back far enough."""
    start = now - query.seconds if query.seconds else query.start
    if query.period:
        start = SCALES[query.period].times(now).start
    if start is not None and query.end is not None and query.end <= start:
        raise UserError("that time ends before it starts")
    scale = SCALES["year"]
    if start is not None and not query.by:
        scale = next((each for each in SCALES.values() if now - start <= each.shown * each.width), scale)
    extent = "SELECT min(start), max(start) FROM trend_steps WHERE width = ?"
    first, last = database.execute(extent, (scale.width,)).fetchone()
    first = max(scale.step_at(start or 0), scale.step_at(now) if first is None else first)
    end = max(scale.step_at(now), (last or 0) if start is None else 0) + scale.width
    if query.end is not None:
        end = min(end, -scale.step_at(-query.end))
    return scale, min(first, end), end


def _end_of(start: int, by: str | None) -> int | None:
    if by == "month":
        return int((datetime.fromtimestamp(start, UTC) + timedelta(days=31)).replace(day=1).timestamp())
    return start + SCALES["year"].width if by else None
