"""What the sensors tell the startd. Keys, positions and program names never get this far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Reading:
    console_idle: float
    """Seconds since the last keyboard or mouse input at the screen."""
    keyboard_idle: float
    """The lower of `console_idle` and the idle time of every terminal and remote login."""
    owner_cores: float
    """Cores' worth of recent CPU load that is not idlepool's."""
    job_cores: float
    fault: str = ""
    """Why the owner cannot be seen, and what to do about it. With a fault, both idle times are 0."""


class Presence(Protocol):
    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        """Report about once a second, and at once when the owner returns to running jobs.

        `report` is called from any thread, one call at a time, and must be quick.
        `job_cpu_seconds` is the total that all jobs have used so far.
        """

    def configure(self, *, jobs_running: bool, tripwire: bool, watch_terminals: bool) -> None:
        """Never blocks. May be called before `start`."""

    def close(self) -> None:
        """Never hangs, whatever state the sensors are in."""
