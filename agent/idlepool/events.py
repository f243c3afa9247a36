"""What happens to a job, as `Pool.events` tells it. Later releases may add kinds, and fields."""

from dataclasses import dataclass
from datetime import datetime

from idlepool.protocol.ids import JobId

__all__ = [
    "Event",
    "Evicted",
    "Finished",
    "Held",
    "Released",
    "Removed",
    "Resumed",
    "Started",
    "Submitted",
    "Suspended",
]


@dataclass(frozen=True, kw_only=True)
class Event:
    job: JobId
    time: datetime
    """By the manager's clock, in UTC."""


@dataclass(frozen=True, kw_only=True)
class Submitted(Event):
    """The job is in the queue."""


@dataclass(frozen=True, kw_only=True)
class Started(Event):
    """A run has begun. A job may have several."""

    machine: str


@dataclass(frozen=True, kw_only=True)
class Suspended(Event):
    """The job is frozen, because the machine's owner is back."""


@dataclass(frozen=True, kw_only=True)
class Resumed(Event):
    """The frozen job goes on."""


@dataclass(frozen=True, kw_only=True)
class Evicted(Event):
    """A run is over but the job is not: it has lost its machine, or its policy has it tried again."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Held(Event):
    """The job does not run until it is released."""

    reason: str
    code: int
    """Its HoldReasonCode."""


@dataclass(frozen=True, kw_only=True)
class Released(Event):
    """The held job may run again."""


@dataclass(frozen=True, kw_only=True)
class Finished(Event):
    """The program has ended, with an exit code or by a signal, and its outputs are in place. It is the last event."""

    exit_code: int | None
    signal: int | None


@dataclass(frozen=True, kw_only=True)
class Removed(Event):
    """The job was cancelled. It is the last event."""

    reason: str
