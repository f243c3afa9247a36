"""What the manager's core asks of its shell. Every write is committed before any message is sent."""

from dataclasses import dataclass
from typing import Literal

from idlepool.formats.userlog import LogEvent
from idlepool.manager.schedd.records import BatchRecord, ClusterRecord, Job
from idlepool.protocol.channel import FromManager
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId
from idlepool.protocol.overview import JobState

Kind = Literal["account", "health", "limit", "machine", "overflow", "pruning", "restore", "rule", "usage"]


@dataclass(frozen=True, slots=True)
class SaveCluster:
    record: ClusterRecord


@dataclass(frozen=True, slots=True)
class SaveJob:
    job: Job


@dataclass(frozen=True, slots=True)
class ArchiveJob:
    job: Job


@dataclass(frozen=True, slots=True)
class QueueEvent:
    home: str
    job: JobId
    number: int
    at: float
    event: LogEvent
    outputs: Outputs | None


@dataclass(frozen=True, slots=True)
class ForgetEvents:
    job: JobId
    through: int


@dataclass(frozen=True, slots=True)
class SaveBatch:
    record: BatchRecord


@dataclass(frozen=True, slots=True)
class JoinBatch:
    cluster: int
    batch: int


@dataclass(frozen=True, slots=True)
class NoteMishap:
    """A job has left the queue failed or removed. These are listed, to be found at once among a million others."""

    batch: int
    state: JobState
    job: JobId


@dataclass(frozen=True, slots=True)
class Keep:
    """A small record that is not a job's. A value of None deletes it."""

    kind: Kind
    name: str
    value: object


@dataclass(frozen=True, slots=True)
class Send:
    machine: str
    message: FromManager


@dataclass(frozen=True, slots=True)
class HangUp:
    machine: str


Write = SaveCluster | SaveJob | ArchiveJob | QueueEvent | ForgetEvents | SaveBatch | JoinBatch | NoteMishap | Keep
Instruction = Write | Send | HangUp
