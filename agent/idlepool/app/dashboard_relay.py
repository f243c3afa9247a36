"""Carries a browser's calls from plain HTTP on loopback to the manager, which it checks against the pool's authority.

It adds no member's token, so whoever else reaches its port gets only the page's files.
"""

import asyncio
import secrets
from http import HTTPStatus

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from idlepool.app.loopback_peers import is_another_accounts
from idlepool.protocol.api import Refusal
from idlepool.protocol.credentials import Credentials
from idlepool.protocol.https import plain_cause
from idlepool.protocol.overview import BROWSER_PREFIX, RELAY_HEADER, SIGN_IN_PATH
from idlepool.protocol.proxies import UnusableProxy, Way, ways_to
from idlepool.protocol.tls import MANAGER_NAME, client_context

_OWN_NAMES = ("127.0.0.1", "localhost")
_PASSED_ON = ("Authorization", "Content-Type")
_OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding", "content-length")
_OF_OUR_OWN_ANSWERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=90)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    UnusableProxy,
)
_NOT_YOURS = Refusal("this link is for another account on this computer", "Run `idlepool dashboard` yourself.")


class Relay:
    def __init__(self, credentials: Credentials, key: str, way: Way | None = None) -> None:
        """`way` is tried first."""
        self._credentials, self._key, self._way = credentials, key, way
        self._trust = client_context(credentials.authority)
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())
        self._doors: dict[str, str] = {}
        self.has_handed_over = asyncio.Event()
        self.application = web.Application()
        self.application.router.add_route("*", "/{path:.*}", self._answer)
        self.application.on_cleanup.append(lambda _: self._session.close())

    def door_to(self, link: str) -> str:
        """A path that leads this account to the link, once. Unlike the link, it is safe on a command line."""
        self._doors[path := f"/open/{secrets.token_urlsafe(24)}"] = link
        return path

    async def _answer(self, request: web.Request) -> web.Response:
        # Another site can have its own name lead here, but cannot change the name that the browser sends.
        if request.headers.get("Host", "").partition(":")[0] not in _OWN_NAMES:
            return _refused(HTTPStatus.MISDIRECTED_REQUEST, Refusal("the dashboard answers only as 127.0.0.1"))
        if _is_from_another_site(request):
            return _refused(HTTPStatus.FORBIDDEN, Refusal("the dashboard takes no calls from other sites"))
        path = request.path
        if (path == SIGN_IN_PATH or path in self._doors) and _is_from_another_account(request):
            return _refused(HTTPStatus.FORBIDDEN, _NOT_YOURS)
        if path.startswith("/open/"):
            if path in self._doors:
                self.has_handed_over.set()
            return web.Response(status=HTTPStatus.SEE_OTHER, headers={"Location": self._doors.pop(path, "/")})
        is_open = path in ("/", SIGN_IN_PATH) or path.startswith("/static/")
        if not (is_open or request.headers.get("Authorization", "").startswith(f"Bearer {BROWSER_PREFIX}")):
            refusal = Refusal("this browser is not signed in", "Run `idlepool dashboard` for a new link.")
            return _refused(HTTPStatus.UNAUTHORIZED if path.startswith("/v1/") else HTTPStatus.NOT_FOUND, refusal)
        return await self._forward(request, await request.read())

    async def _forward(self, request: web.Request, body: bytes) -> web.Response:
        ways = ways_to(self._credentials.addresses, self._credentials.proxy)
        causes = []
        for way in dict.fromkeys((self._way, *ways) if self._way else ways):
            try:
                return await self._forward_by(way, request, body)
            except (aiohttp.ClientError, UnusableProxy, TimeoutError) as failure:
                causes.append(way.failure(plain_cause(failure)))
                if not isinstance(failure, _NEVER_SENT):
                    break
        fix = "Check that `idlepool manager` is running there."
        refusal = Refusal(f"cannot reach the manager at {', '.join(causes)}", fix)
        return _in_place_of_the_page(refusal) if request.path == "/" else _refused(HTTPStatus.BAD_GATEWAY, refusal)

    async def _forward_by(self, way: Way, request: web.Request, body: bytes) -> web.Response:
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        async with self._session.request(
            request.method,
            URL(f"https://{way.address}{request.rel_url.raw_path_qs}", encoded=True),
            data=body or None,
            headers=headers | {RELAY_HEADER: self._key},
            ssl=self._trust,
            server_hostname=MANAGER_NAME,
            proxy=way.proxy_url() if way.proxy else None,
            allow_redirects=False,
        ) as answer:
            self._way = way
            kept = {name: value for name, value in answer.headers.items() if name.lower() not in _OF_ONE_HOP}
            return web.Response(status=answer.status, body=await answer.read(), headers=kept)


def _is_from_another_site(request: web.Request) -> bool:
    """Another port of 127.0.0.1 counts as one. Anything may link to the page itself."""
    if request.method == "GET" and request.path == "/":
        return False
    own = f"http://{request.host}"
    is_own = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    return not (is_own and request.headers.get("Origin", own) == own)


def _is_from_another_account(request: web.Request) -> bool:
    theirs, ours = request.get_extra_info("peername"), request.get_extra_info("sockname")
    return not (theirs and ours) or is_another_accounts(theirs[:2], ours[:2])


def _in_place_of_the_page(refusal: Refusal) -> web.Response:
    words = f"The dashboard {refusal.cause}.\n\n{refusal.fix} Then reload this page."
    return web.Response(status=HTTPStatus.BAD_GATEWAY, text=words, headers=_OF_OUR_OWN_ANSWERS)


def _refused(status: int, refusal: Refusal) -> web.Response:
    headers = {"Content-Type": "application/json", **_OF_OUR_OWN_ANSWERS}
    return web.Response(status=status, body=msgspec.json.encode(refusal), headers=headers)
