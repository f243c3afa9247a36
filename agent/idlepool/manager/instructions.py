"""What the manager's core asks of its shell. Every write is committed before any message is sent."""

from typing import Literal

from msgspec import Struct

from idlepool.formats.userlog import LogEvent
from idlepool.manager.schedd.records import BatchRecord, ClusterRecord, Job
from idlepool.manager.schedd.sweep import Sweep
from idlepool.protocol.channel import FromManager
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId
from idlepool.protocol.overview import JobState

Kind = Literal["account", "health", "limit", "machine", "overflow", "pruning", "restore", "rule", "usage"]


class SaveCluster(Struct, frozen=True):
    record: ClusterRecord


class SaveSweep(Struct, frozen=True):
    """Stands for saving each of its jobs, and for queueing `event` as the first of each."""

    sweep: Sweep
    size: int
    home: str
    at: float
    event: LogEvent


class SaveJob(Struct, frozen=True):
    job: Job


class ArchiveJob(Struct, frozen=True):
    job: Job


class QueueEvent(Struct, frozen=True):
    home: str
    job: JobId
    number: int
    at: float
    event: LogEvent
    outputs: Outputs | None


class ForgetEvents(Struct, frozen=True):
    """The job need not be saved for it: the events that are stored are those that have yet to be delivered."""

    job: JobId
    through: int


class SaveBatch(Struct, frozen=True):
    record: BatchRecord


class JoinBatch(Struct, frozen=True):
    cluster: int
    batch: int


class NoteMishap(Struct, frozen=True):
    """A job has left the queue failed or removed. These are listed, to be found at once among a million others."""

    batch: int
    state: JobState
    job: JobId


class Keep(Struct, frozen=True):
    """A small record that is not a job's. A value of None deletes it."""

    kind: Kind
    name: str
    value: object


class Send(Struct, frozen=True):
    machine: str
    message: FromManager


class HangUp(Struct, frozen=True):
    machine: str


BatchWrite = SaveBatch | JoinBatch | NoteMishap
Write = SaveCluster | SaveSweep | SaveJob | ArchiveJob | QueueEvent | ForgetEvents | BatchWrite | Keep
Instruction = Write | Send | HangUp
