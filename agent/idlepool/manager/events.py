"""What can happen to the manager's core. The shell has already checked who may cause it."""

from dataclasses import dataclass, field
from typing import Literal

from idlepool.manager.overflow.events import OverflowEvent
from idlepool.protocol.api import Submission
from idlepool.protocol.catching_up import Awaited, Ending
from idlepool.protocol.channel import AdJson, FromAgent, Report
from idlepool.protocol.fairness import Adjustment
from idlepool.protocol.ids import JobId


@dataclass(frozen=True, slots=True)
class AgentSpoke:
    machine: str
    home: str
    message: FromAgent


@dataclass(frozen=True, slots=True)
class AgentLeft:
    machine: str


@dataclass(frozen=True, slots=True)
class MachineWithdrew:
    """From the pool, for good."""

    machine: str
    has_stopped_its_jobs: bool


@dataclass(frozen=True, slots=True)
class DrainOrdered:
    machine: str
    by: str
    how: Literal["gently", "now", "cancel"]


@dataclass(frozen=True, slots=True)
class SharesAdjusted:
    changes: list[Adjustment]


@dataclass(frozen=True, slots=True)
class UserRemoved:
    """Once none of their jobs is left in the queue."""

    user: str


@dataclass(frozen=True, slots=True)
class JobsSubmitted:
    owner: str
    home: str
    submission: Submission


@dataclass(frozen=True, slots=True)
class UserActed:
    verb: Literal["remove", "hold", "release", "vacate", "expel", "edit"]
    jobs: list[JobId]
    user: str
    reason: str = ""
    changes: AdJson = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LocalRunReported:
    """By the shadow that runs a job of the local or scheduler universe."""

    home: str
    report: Report


@dataclass(frozen=True, slots=True)
class ShadowReported:
    delivered: list[tuple[JobId, int]]
    failed: list[tuple[JobId, str]]
    home: str = ""


@dataclass(frozen=True, slots=True)
class HomeCaughtUp:
    """What became of its jobs after the backup from which this queue was restored."""

    owner: str
    home: str
    endings: list[Ending]
    lost: list[Awaited]
    backup_at: float


@dataclass(frozen=True, slots=True)
class StorageReviewed:
    full: frozenset[str]
    """The users whose undelivered results have taken them past their quota."""


@dataclass(frozen=True, slots=True)
class Ticked:
    """About once a second."""


@dataclass(frozen=True, slots=True)
class BurstEnded:
    """Nothing more is waiting to be handled, so one round of matching can serve all that came before."""


Event = (
    AgentSpoke
    | AgentLeft
    | MachineWithdrew
    | DrainOrdered
    | SharesAdjusted
    | JobsSubmitted
    | UserActed
    | UserRemoved
    | LocalRunReported
    | ShadowReported
    | HomeCaughtUp
    | StorageReviewed
    | OverflowEvent
    | Ticked
    | BurstEnded
)
