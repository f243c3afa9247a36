"""Years of history: its size, and what is read from it."""

from datetime import UTC, datetime

import pytest

from idlepool.errors import UserError
from idlepool.manager.instructions import Keep
from idlepool.manager.trends import reading, steps
from idlepool.manager.trends.steps import SCALES, Seen
from idlepool.manager.trends.tally import Totals
from idlepool.protocol.trends import UsageQuery

HOUR, DAY = 3600, 86400
BYTES_FOR_A_USER, BYTES_FOR_THE_POOL = 110_000, 200_000
"""As docs/monitoring.md has them."""


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def give(bench, when, users, core_hours=1):
    totals, ms = bench.store.kept("usage", Totals), core_hours * HOUR * 1000
    gain = Totals(ms, ms, ms // 10, 40 * core_hours, 2 * core_hours)
    bench.store.commit(Keep("usage", user, totals.get(user, Totals()).plus(gain)) for user in users)
    steps.record(bench.database, when, Seen(*[60.5] * 6), dict.fromkeys(users, 1234.5678))


def size_of(database):
    pages, free, size = (
        database.execute(f"PRAGMA {it}").fetchone()[0] for it in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


@pytest.mark.parametrize("users, years", [(5, 4), pytest.param(200, 6, marks=pytest.mark.slow)])
def test_it_stops_growing_and_its_totals_stay_exact(bench, users, years):
    """Each user works every day, and each year a fifth of them make way for others."""
    empty, sizes, began = size_of(bench.database), [], at("2030-01-01")
    for day in range(days := years * 365):
        first = day // 365 * users // 5
        give(bench, began + day * DAY, [f"researcher-{number:04}" for number in range(first, first + users)], 500)
        sizes.append(size_of(bench.database) - empty)
    assert max(sizes) < BYTES_FOR_THE_POOL + users * BYTES_FOR_A_USER
    full = sizes[SCALES["year"].kept]
    assert 1.15 * sizes[2 * 365] < full and max(sizes) < 1.05 * full  # How well SQLite fills its pages wanders.
    kept = bench.database.execute("SELECT width, count(*) FROM trend_users WHERE width GROUP BY 1").fetchall()
    assert kept == [(scale.width, scale.kept * users) for scale in SCALES.values()]
    year = reading.pool_trend(bench.database, "year", began + (days - 1) * DAY)
    assert (year.total.core_hours, year.ever.core_hours) == (365 * users * 500, days * users * 500)


def test_a_clock_that_was_long_in_the_future_does_not_crowd_out_the_present(bench):
    for step in range(SCALES["day"].kept + 1):
        give(bench, at("2099-01-01") + 300 * step, ["alice"])
    give(bench, now := at("2030-01-01"), ["alice"])
    assert reading.pool_trend(bench.database, "day", now).core_hours[-1] == 1


@pytest.fixture
def asked(bench):
    for when in ("2031-01-31 23:59", "2031-02-01 00:00", "2031-02-28 12:00", "2031-03-02 10:30", "2031-03-03 11:02"):
        give(bench, at(when), ["alice"])
    give(bench, at("2031-03-03 11:40"), ["bob"], 7)
    return lambda **query: reading.usage(bench.database, UsageQuery(**query), at("2031-03-03 12:01"))


@pytest.mark.parametrize(
    "query, start, end, core_hours",
    [
        ({}, "2031-01-31", "2031-03-03 12:01", 12),
        ({"seconds": HOUR}, "2031-03-03 11:00", "2031-03-03 12:01", 8),
        ({"seconds": HOUR / 2}, "2031-03-03 11:30", "2031-03-03 12:01", 7),
        ({"seconds": 2 * DAY}, "2031-03-01 12:00", "2031-03-03 12:01", 9),
        ({"seconds": 30 * DAY}, "2031-02-01", "2031-03-03 12:01", 11),
        ({"period": "day"}, "2031-03-02 12:05", "2031-03-03 12:01", 8),
        ({"start": at("2031-02-01"), "end": at("2031-03-01")}, "2031-02-01", "2031-03-01", 2),
        ({"start": at("2031-03-02"), "end": at("2031-03-03")}, "2031-03-02", "2031-03-03", 1),
        ({"end": at("2031-02-01 06:00")}, "2031-01-31", "2031-02-02", 2),
    ],
)
def test_usage_says_what_time_it_covers(asked, query, start, end, core_hours):
    usage = asked(**query)
    assert (usage.start, usage.end, usage.total.core_hours) == (at(start), at(end), core_hours)
    assert sum(row.core_hours for row in usage.rows) == core_hours


def test_usage_by_month_and_by_day(asked):
    assert [(row.user, row.start, row.end, row.core_hours) for row in asked(by="month").rows] == [
        ("alice", at("2031-01-31"), at("2031-02-01"), 1),
        ("alice", at("2031-02-01"), at("2031-03-01"), 2),
        ("bob", at("2031-03-01"), at("2031-03-03 12:01"), 7),
        ("alice", at("2031-03-01"), at("2031-03-03 12:01"), 2),
    ]
    days = asked(by="day", start=at("2031-03-02"), end=at("2031-03-03")).rows
    assert [(row.user, row.start, row.end) for row in days] == [("alice", at("2031-03-02"), at("2031-03-03"))]


def test_a_time_with_nothing_in_it_has_no_rows_and_one_that_makes_no_sense_is_refused(asked, monkeypatch):
    assert asked(end=at("2020-01-01")).rows == asked(start=at("2040-01-01")).rows == asked(end=0).rows == []
    with pytest.raises(UserError, match="ends before it starts"):
        asked(start=2, end=1)
    monkeypatch.setattr(reading, "MOST_ROWS", 5)
    with pytest.raises(UserError, match="over 5 rows"):
        asked(by="day")
