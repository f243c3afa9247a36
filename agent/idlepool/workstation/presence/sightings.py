"""When the owner was last seen, and the reading that follows. No I/O: every time is given, on the steady clock."""

import math

from idlepool.workstation.presence.load import Load
from idlepool.workstation.presence.reading import Reading

QUIET_SECONDS = 0.25
"""Input is news only after a pause this long, so that a moving mouse makes one report and not hundreds."""

_SHORTEST_SLEEP_SECONDS = 0.5


class Sightings:
    def __init__(self) -> None:
        self.fault = ""
        self.load: Load | None = None
        self.terminal_used_at = -math.inf
        self._input_at = -math.inf
        self._slept: float | None = None

    def screen_answered(self, now: float, idle_seconds: float) -> None:
        self.fault = ""
        self._input_at = max(self._input_at, now - idle_seconds)

    def input_arrived(self, now: float) -> bool:
        """Whether it is worth a report of its own."""
        is_news = now - self._input_at >= QUIET_SECONDS
        self._input_at = now
        return is_news

    def sleep_measured(self, now: float, total_sleep_seconds: float) -> None:
        """Someone woke the machine, though a lid or a power button is no input to the idle counter."""
        if self._slept is not None and total_sleep_seconds - self._slept > _SHORTEST_SLEEP_SECONDS:
            self._input_at = now
        self._slept = total_sleep_seconds

    def reading(self, now: float) -> Reading | None:
        """None until the load and the screen have each been heard from."""
        if self.load is None:
            return None
        if self.fault:
            return Reading(0.0, 0.0, self.load.owner_cores, self.load.job_cores, self.fault)
        if self._input_at == -math.inf:
            return None
        console_idle = max(0.0, now - self._input_at)
        terminal_idle = max(0.0, now - self.terminal_used_at)
        return Reading(console_idle, min(console_idle, terminal_idle), self.load.owner_cores, self.load.job_cores)
