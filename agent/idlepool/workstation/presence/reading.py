"""What the sensors tell the startd. Keys, positions and program names never get this far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol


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
    sign: str = ""
    """What other than input shows the owner just now, such as "A video or a call is on." For their eyes only."""
    locked: bool = False
    """Every screen is locked, or shows the login prompt."""
    logins: int = 1
    """People logged in, at the screen or from afar."""
    other_agent: bool = False
    """Another agent is lending this machine's cores."""


class Watching(NamedTuple):
    jobs_running: bool = False
    tripwire: bool = False
    terminals: bool = True
    programs: tuple[str, ...] = ()
    """While one of these runs, the owner counts as present."""
    report_seconds: float = 1.0
    """How often a reading is wanted while no job runs."""


class Presence(Protocol):
    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        """Report each second while jobs run, and at once when they begin to or when the owner returns to them.

        `report` is called from any thread, one call at a time, and must be quick.
        `job_cpu_seconds` is the total that all jobs have used so far.
        """

    def configure(self, watching: Watching) -> None:
        """Never blocks. May be called before `start`."""

    def close(self) -> None:
        """Never hangs, whatever state the sensors are in."""
