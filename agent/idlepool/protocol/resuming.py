"""What a transfer remembers from one connection to the next."""

import hashlib
import time
from collections.abc import Callable

from idlepool.protocol.backoff import retry_delays

Progress = Callable[[int], None]
"""Told the size of each piece of a transfer, and 0 while it waits. It may raise, to stop it."""

_LONGEST_DELAY_SECONDS = 10
_LOOK_SECONDS = 0.25


class Fetched:
    """The part of a download that has arrived."""

    def __init__(self) -> None:
        self.size = 0
        self.digest = hashlib.sha256()

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self.digest.update(piece)


class Patience:
    """A transfer that has begun is tried again until it has stood still for `seconds`."""

    def __init__(self, seconds: float, progress: Progress) -> None:
        self._seconds, self._progress = seconds, progress
        self._position: int | None = None
        self._delays = retry_delays(_LONGEST_DELAY_SECONDS)
        self._stalled_at: float | None = None

    def reached(self, position: int) -> None:
        if position != self._position:
            self._position, self._stalled_at = position, None
            self._delays = retry_delays(_LONGEST_DELAY_SECONDS)

    def wait(self) -> bool:
        """False if it is time to give up."""
        now = time.monotonic()
        if self._stalled_at is None:
            self._stalled_at = now
        if self._position is None or now - self._stalled_at > self._seconds:
            return False
        until = now + next(self._delays)
        while (left := until - time.monotonic()) > 0:
            self._progress(0)
            time.sleep(min(left, _LOOK_SECONDS))
        return True
