"""Holds the work of several threads to one rate, which may change at any moment."""

import threading
import time

_LONGEST_WAIT_SECONDS = 0.25


class Throttle:
    def __init__(self) -> None:
        self._rate: float | None = None
        self._debt = 0.0
        self._settled_at = time.monotonic()
        self._lock = threading.Lock()

    def set_rate(self, bytes_per_second: float | None) -> None:
        """None is no limit, and 0 stops everything."""
        with self._lock:
            self._settle()
            self._rate = bytes_per_second

    def spend(self, size: int, called_off: threading.Event) -> None:
        """Returns once `size` bytes are paid for, or the work is called off."""
        while (delay := self._owe(size)) > 0 and not called_off.wait(min(delay, _LONGEST_WAIT_SECONDS)):
            size = 0

    def _owe(self, size: int) -> float:
        with self._lock:
            self._settle()
            if self._rate is None:
                return 0
            self._debt += size
            return self._debt / self._rate if self._rate else _LONGEST_WAIT_SECONDS

    def _settle(self) -> None:
        now = time.monotonic()
        self._debt = 0 if self._rate is None else max(self._debt - (now - self._settled_at) * self._rate, 0)
        self._settled_at = now
