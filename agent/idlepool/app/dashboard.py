"""Opens the pool's page in a browser, signed in."""

import asyncio
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing

from aiohttp import web

from idlepool.app.dashboard_relay import Relay
from idlepool.daemon import stop_requests
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, load_credentials
from idlepool.protocol.overview import LINK_SECONDS, Link, LinkRequest
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.proxies import Way

Announce = Callable[[str, Link, int], None]
"""Is given the address to open, the manager's answer, and the relay's port."""


def run_dashboard(home: Home, announce: Announce, *, opens_browser: bool, insist_on_relay: bool) -> None:
    """Until a signal stops it or, where the browser needs no relay, until that has the link."""
    credentials, key = load_credentials(home), secrets.token_urlsafe(32)
    with closing(PoolClient(home, Role.ADMIN if Role.ADMIN in credentials.tokens else Role.USER)) as client:
        link = client.call("dashboard/link", LinkRequest(key, insist_on_relay), Link)
    asyncio.run(_serve(credentials, key, client.last_way, link, announce, opens_browser and _has_a_browser()))


async def _serve(
    credentials: Credentials, key: str, way: Way | None, link: Link, announce: Announce, opens_browser: bool
) -> None:
    stop, relay = stop_requests(), Relay(credentials, key, way)
    runner = web.AppRunner(relay.application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener := socket.create_server(("127.0.0.1", 0))).start()
        here = f"http://127.0.0.1:{(port := listener.getsockname()[1])}"
        url = f"{f'https://{link.address}' if link.address else here}/#sign-in={link.secret}"
        announce(url, link, port)
        if opens_browser:
            # Some ways of opening a browser wait until it is closed.
            threading.Thread(target=webbrowser.open, args=(here + relay.door_to(url),), daemon=True).start()
        if not link.address:
            await stop.wait()
        elif opens_browser:
            await _either(stop, relay.has_handed_over)
    finally:
        await runner.cleanup()


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, timeout=LINK_SECONDS, return_when=asyncio.FIRST_COMPLETED)


def _has_a_browser() -> bool:
    """With no desktop, Python would start a text browser, which cannot run the page."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
