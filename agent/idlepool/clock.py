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


if sys.platform == "win32":
    import ctypes

    _KERNEL = ctypes.WinDLL("kernel32")

    def steady() -> float:
        # Since Windows 8 this counter includes standby and hibernation. Python 3.11's monotonic clock is too coarse.
        return time.perf_counter()

    def awake() -> float:
        """Like `steady`, but it stands still during sleep."""
        ticks = ctypes.c_ulonglong()
        _KERNEL.QueryUnbiasedInterruptTime(ctypes.byref(ticks))
        return ticks.value / 1e7

else:

    def steady() -> float:
        if sys.platform == "darwin":
            return time.clock_gettime(time.CLOCK_MONOTONIC_RAW)  # mach_continuous_time
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def awake() -> float:
        """Like `steady`, but it stands still during sleep."""
        return time.monotonic()


def now() -> Instant:
    wall = time.time()
    return Instant(steady(), wall, time.localtime(wall).tm_gmtoff)
