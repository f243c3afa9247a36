"""What the sensors tell the startd. Keys, positions and program names never get this far."""

from dataclasses import dataclass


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
