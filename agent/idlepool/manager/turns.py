"""The manager's queue of transfers.

A turn is a slice of time, so a slow or stalled peer holds nobody up, and large files share the disk in rotation.
Small files have a line of their own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from idlepool.protocol.files import SMALL_FILE_BYTES

_SMALL_AT_ONCE = 32
_LARGE_AT_ONCE = 8
_TURN_SECONDS = 0.25


class Turns:
    def __init__(self, large_at_once: int = _LARGE_AT_ONCE, seconds: float = _TURN_SECONDS) -> None:
        self._small, self._large = asyncio.Semaphore(_SMALL_AT_ONCE), asyncio.Semaphore(large_at_once)
        self._seconds = seconds

    @contextmanager
    def in_line(self, size: int) -> Iterator[Callable[[], Awaitable[None]]]:
        """Gives what a transfer awaits before each piece."""
        line = self._small if size <= SMALL_FILE_BYTES else self._large
        lapse: asyncio.TimerHandle | None = None

        def give_way() -> None:
            nonlocal lapse
            if lapse:
                lapse.cancel()
                lapse = None
                line.release()

        async def turn() -> None:
            nonlocal lapse
            if not lapse:
                await line.acquire()
                lapse = asyncio.get_running_loop().call_later(self._seconds, give_way)

        try:
            yield turn
        finally:
            give_way()
