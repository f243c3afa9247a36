"""Time as a value. Shells read it here and hand it to the pure cores."""

import sys
import time
from typing import NamedTuple


class Instant(NamedTuple):
    steady: float
    """Seconds on a clock that is never set and runs on during sleep. Leases and timers use only this."""
    wall: float
    """Seconds since 1970, for people to read."""
    utc_offset: int = 0


def steady() -> float:
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def now() -> Instant:
    wall = time.time()
    return Instant(steady(), wall, time.localtime(wall).tm_gmtoff)
