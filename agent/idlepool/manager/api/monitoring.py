"""Routes for the pool's history, its usage, its metrics and its health. protocol/trends.py describes them."""

import secrets
from http import HTTPStatus

from aiohttp import web

from idlepool.errors import UserError
from idlepool.manager.accountant import Account
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.trends import reading
from idlepool.manager.trends.monitor import MONITOR
from idlepool.protocol.api import Enrolled, Role
from idlepool.protocol.names import checked_name
from idlepool.protocol.trends import NewScraper, PoolTrend, TrendQuery, Usage, UsageQuery, UserTrends
from idlepool.protocol.usage_csv import as_csv

_FRESH = {"Cache-Control": "no-store"}


async def _pool_trend(call: Call) -> PoolTrend:
    query = await call.body(TrendQuery)
    return await call.request.app[MONITOR].read(lambda database, now: reading.pool_trend(database, query.period, now))


async def _user_trends(call: Call) -> UserTrends:
    query = await call.body(TrendQuery)
    resting = {
        name: Account(each.factor).effective for name, each in call.pool.hub.core.ledger.accountant.accounts.items()
    }
    return await call.request.app[MONITOR].read(
        lambda database, now: reading.user_trends(database, query, call.caller.name, resting, now)
    )


async def _usage(call: Call) -> Usage:
    query = await call.body(UsageQuery)
    return await call.request.app[MONITOR].read(lambda database, now: reading.usage(database, query, now))


async def _usage_csv(call: Call) -> web.Response:
    query = await call.body(UsageQuery)
    content = await call.request.app[MONITOR].read(lambda database, now: as_csv(reading.usage(database, query, now)))
    saved_as = {"Content-Disposition": 'attachment; filename="idlepool-usage.csv"'}
    return web.Response(body=content, content_type="text/csv", charset="utf-8", headers=saved_as)


async def _new_scraper(call: Call) -> Enrolled:
    name, enrolments = checked_name((await call.body(NewScraper)).name), call.pool.enrolments
    if any(each.name == name and not each.revoked for each in enrolments.everyone()):
        fix = f"Give another --name, or first run `idlepool revoke {name}`."
        raise UserError(f"the pool already has a member called {name!r}", fix=fix)
    enrolled = enrolments.enrol(Role.SCRAPER, name, home_key=secrets.token_urlsafe())
    call.record("scraper", f"a token for {name}")
    return enrolled


async def _metrics(call: Call) -> web.Response:
    # Most pools are never scraped, and these take a megabyte.
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    from idlepool.manager.trends.metrics import Metrics

    content = generate_latest(Metrics(call))
    return web.Response(body=content, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4, **_FRESH})


async def _health(call: Call) -> web.Response:
    if call.request.app[MONITOR].health.is_good() and not call.pool.hub.closing:
        return web.Response(text="ok\n", headers=_FRESH)
    return web.Response(text="unavailable\n", status=HTTPStatus.SERVICE_UNAVAILABLE, headers=_FRESH)


ROUTES = (
    Route("/v1/trends/pool", SUBMITTERS, _pool_trend),
    Route("/v1/trends/users", SUBMITTERS, _user_trends),
    Route("/v1/usage", SUBMITTERS, _usage),
    Route("/v1/usage/csv", SUBMITTERS, _usage_csv),
    Route("/v1/scrapers", (Role.ADMIN,), _new_scraper),
    Route("/metrics", (Role.SCRAPER, Role.ADMIN), _metrics, "GET"),
    Route("/health", None, _health, "GET"),
)
