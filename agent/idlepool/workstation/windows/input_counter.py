"""Idle time from Windows' stamp of the last input. No I/O.

The stamp is 32 bits of milliseconds, so it wraps after 49.7 days. It may also step back, or lie ahead of the clock,
since a program that sends input picks its own. So after the first look, any change is input and nothing else is.
"""

import math

_WRAP = 1 << 32
_LARGEST_LEAD_MILLISECONDS = 60_000


class InputCounter:
    def __init__(self) -> None:
        self._stamp: int | None = None
        self._looked_at = self.input_at = -math.inf

    def saw_input(self, stamp: int, ticks: int, now: float) -> bool:
        """Since the last look. `ticks` is the present on the stamp's clock, and `now` on the steady one."""
        before, self._stamp = self._stamp, stamp
        if stamp != before:
            age = (ticks - stamp) % _WRAP
            stamped_at = now if age > _WRAP - _LARGEST_LEAD_MILLISECONDS else now - age / 1000
            self.input_at = max(stamped_at, self._looked_at)
        self._looked_at = now
        return before is not None and stamp != before
