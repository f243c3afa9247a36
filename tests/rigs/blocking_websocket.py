"""A WebSocket client for tests that block.

The library's own blocking client reads and writes one TLS socket from two threads, which OpenSSL does not allow: now
and then its opening request is lost. This one leaves all its I/O to a single thread.
"""

import asyncio
import threading
from contextlib import contextmanager
from functools import cache

from websockets.asyncio.client import connect

_PATIENCE_SECONDS = 60


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _done(awaitable, seconds=None):
    return asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, seconds), _loop()).result()


class BlockingWebSocket:
    def __init__(self, connection):
        self._connection = connection

    def send(self, frame):
        _done(self._connection.send(frame))

    def recv(self, seconds=None):
        return _done(self._connection.recv(), seconds)

    def round_trip(self):
        """The seconds that a ping takes."""
        return _done(_done(self._connection.ping()), _PATIENCE_SECONDS)


@contextmanager
def connected(url, **options):
    async def opened():
        return await connect(url, open_timeout=_PATIENCE_SECONDS, **options)

    connection = _done(opened())
    try:
        yield BlockingWebSocket(connection)
    finally:
        _done(connection.close())
