"""The pool's history and what it has given: the bodies of their routes, and the calls.

POST /v1/trends/pool   TrendQuery -> PoolTrend    user, admin
POST /v1/trends/users  TrendQuery -> UserTrends   user, admin
POST /v1/usage         UsageQuery -> Usage        user, admin
POST /v1/usage/csv     UsageQuery -> text/csv     user, admin   UTF-8 with a byte order mark, safe in a spreadsheet
POST /v1/scrapers      NewScraper -> Enrolled     admin         The token opens /metrics and nothing else
GET  /metrics          Prometheus's text format   scraper, admin
GET  /health           200 or 503, and one word   anyone

A series has one value for each of `times`. None is a gap: the manager was off, or the pool did not exist yet.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlepool.protocol.api import Enrolled
from idlepool.protocol.channel import WallTime
from idlepool.protocol.https import ManagerConnection

Period = Literal["day", "week", "year"]
"""The last 288 steps of five minutes, 168 of an hour, or 365 of a day (UTC). The last step is still being filled."""
Series = list[float | None]


class Work(Struct):
    core_hours: float = 0
    """Given to jobs. The time for which a job is frozen is its machine's owner's, and does not count."""
    kept_core_hours: float = 0
    """In runs that came to their end, and in checkpoints."""
    lost_core_hours: float = 0
    """To evictions. A run that is under way, or was held or removed, is neither kept nor lost."""
    runs_finished: int = 0
    evictions: int = 0


class TrendQuery(Struct):
    period: Period = "day"
    most_users: Annotated[int, Meta(ge=1, le=50)] = 8
    """For trends/users: how many of those who used most. The caller is added to them."""


class PoolTrend(Struct):
    step_seconds: int
    times: list[int]
    """When each step starts, oldest first."""
    with_owners: Series
    """This and the next three are mean cores, and stack up to all the cores of the pool."""
    free: Series
    working: Series
    withheld: Series
    """They would be free, but their machine is drained or benched."""
    waiting_jobs: Series
    """The mean."""
    core_hours: Series
    """This and the next two are sums within each step."""
    kept_core_hours: Series
    lost_core_hours: Series
    total: Work
    """Of the period."""
    ever: Work
    """Since the pool was made."""


class UserTrend(Struct):
    name: str
    """As in `userprio`, so nice jobs go by `nice-user.NAME`."""
    cores: Series
    """The mean that worked for them."""
    priority: Series
    """The effective priority at the end of each step. Lower is better, and it spans many powers of ten."""
    total: Work


class UserTrends(Struct):
    step_seconds: int
    times: list[int]
    users: list[UserTrend]
    """Those who used most come first."""
    other_users: int
    other_cores: Series
    """The sum for the users who are not listed."""


class UsageQuery(Struct):
    """Of `period`, `seconds` and `start`, the first that is given counts. With none, all that is kept."""

    period: Period | None = None
    """The same steps as the trends of that period."""
    seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    """How far back from now."""
    start: WallTime | None = None
    end: WallTime | None = None
    by: Literal["day", "month"] | None = None
    """A row for each user in each day or month (UTC), in place of one for the whole time."""


class UsageRow(Work, kw_only=True):
    user: str
    start: int
    end: int


class Usage(Struct):
    start: int
    """What the answer covers, which is what was asked for, widened to whole steps and cut to what is kept."""
    end: int
    rows: list[UsageRow]
    """By time, and then those who used most first."""
    total: Work


class NewScraper(Struct):
    name: str


def pool_trend(client: ManagerConnection, query: TrendQuery) -> PoolTrend:
    return client.call("trends/pool", query, PoolTrend)


def user_trends(client: ManagerConnection, query: TrendQuery) -> UserTrends:
    return client.call("trends/users", query, UserTrends)


def usage(client: ManagerConnection, query: UsageQuery) -> Usage:
    return client.call("usage", query, Usage)


def new_scraper(client: ManagerConnection, name: str) -> Enrolled:
    return client.call("scrapers", NewScraper(name), Enrolled)
