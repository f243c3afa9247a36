"""Routes by which a home vouches for a browser."""

import time

from idlepool.manager.api.gate import relay_key_of, token_of
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.protocol.api import Role
from idlepool.protocol.overview import SIGN_IN_PATH, Link, LinkRequest, SignedIn, SignIn


async def _link(call: Call) -> Link:
    request, pool, now = await call.body(LinkRequest), call.pool, time.time()
    pool.site.review(now)
    port = call.request.get_extra_info("sockname")[1]
    address = "" if request.insist_on_relay else pool.site.address(pool.addresses, port)
    relay_key = "" if address else request.relay_key
    secret = pool.room.at_any_cost(lambda: pool.gate.browsers.new_link(call.caller, relay_key, now))
    return Link(secret, address, pool.site.problem if call.caller.role is Role.ADMIN else "")


async def _sign_in(call: Call) -> SignedIn:
    secret, relay_key, pool = (await call.body(SignIn)).secret, relay_key_of(call.request), call.pool
    call.visit.member, token = pool.room.at_any_cost(lambda: pool.gate.browsers.sign_in(secret, relay_key, time.time()))
    pool.gate.audit.count(call.caller, str(call.visit.address), "sign-in", "a browser", time.time())
    return SignedIn(token)


async def _sign_out(call: Call) -> None:
    token, relay_key = token_of(call.request), relay_key_of(call.request)
    call.pool.room.at_any_cost(lambda: call.pool.gate.browsers.sign_out(token, relay_key))


ROUTES = (
    Route("/v1/dashboard/link", SUBMITTERS, _link),
    Route(SIGN_IN_PATH, None, _sign_in),
    Route("/v1/dashboard/sign-out", SUBMITTERS, _sign_out),
)
