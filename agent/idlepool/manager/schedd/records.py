"""What the schedd remembers. A job is its cluster's ad plus its own differences."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import AdJson, Evicted, Faulted, Finished
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import AttemptId, JobId, JobStatus
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.overview import JobState, MomentKind
from idlepool.protocol.resources import Resources
from idlepool.protocol.software import Software

LOCAL_UNIVERSES = (7, 12)
_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)


class ClusterRecord(Struct, frozen=True):
    id: int
    owner: str
    home: str
    queued_at: int
    size: int
    ad: AdJson
    input_sets: list[Inputs]
    """Without their software, which a sweep's thousands of sets have in common."""
    host: str = ""
    software_sets: list[tuple[Software, ...]] = []
    software_set_of: list[int] = []
    """For each input set. Empty if they all have the first."""
    dag: int | None = None
    """The cluster of the DAG of which this is a node."""

    @property
    def is_dag(self) -> bool:
        return "DAG_File" in self.ad and self.size == 1 and self.ad.get("JobUniverse") in LOCAL_UNIVERSES

    def stored(self) -> Iterator[FileEntry]:
        for inputs in (*self.input_sets, *(Inputs(software=each) for each in self.software_sets)):
            yield from inputs.stored()


class BatchRecord(Struct, array_like=True):
    id: int
    """That of its first cluster."""
    owner: str
    name: str
    queued_at: int
    dag: DagProgress | None = None
    dag_state: JobState | None = None
    """Once the DAG's own job has left the queue. Until then, that job has the DAG's progress."""
    gone: dict[JobState, int] = {}
    """The jobs that have left the queue."""
    last_end: float = 0
    has_ended: bool = False
    jobs_timed: int = 0
    seconds_timed: float = 0
    """For how long those jobs, which succeeded, had a machine. Lost runs and suspensions count."""


class Mark(NamedTuple):
    at: float
    kind: MomentKind
    detail: str


class Remote(Struct, omit_defaults=True):
    """Of an attempt that is forwarded to an HTCondor pool."""

    cluster: int | None = None
    """The number of its copy there, once that is known."""
    ending: Evicted | Faulted | None = None
    """What is to befall it, once the copy is gone."""


class Placement(Struct, omit_defaults=True, gc=False):
    """An attempt that a machine has been offered, until that machine is known to be rid of it."""

    attempt: AttemptId
    machine: str
    """Empty for a job that its home's shadow runs."""
    machine_name: str
    claim: Resources
    last_report: int = 0
    started_at: float | None = None
    cancelled: bool = False
    displaced: bool = False
    """The machine has been asked to send it away, for a job that it ranks higher."""
    sent_away: tuple[str, int] | None = None
    """The reason and code with which its user or its policy has asked it to vacate."""
    offered_at: float = 0
    suspended_at: float | None = None
    seconds_suspended: float = 0
    exited_at: float | None = None
    last_news_at: float = 0
    clock_offset: float = 0
    """What to add to the machine's wall clock to get the manager's."""
    is_lost: bool = False
    found_at: float | None = None
    """When its agent last connected anew. That alone is saved only for a parallel job, whose peers are judged by it."""
    usage: RunUsage = RunUsage()
    memory_logged_kib: int = 0
    has_checkpointed: bool = False
    seconds_kept: int = 0
    """How much of this run its checkpoints hold."""
    edition: int | None = None
    """Which of the job's software the machine was offered."""
    remote: Remote | None = None

    @property
    def is_leaving(self) -> bool:
        return self.cancelled or self.displaced or self.sent_away is not None

    @property
    def is_local(self) -> bool:
        return not self.machine

    @property
    def slot_name(self) -> str:
        return f"{'local' if self.is_local else 'slot1'}@{self.machine_name}"


class Provisional(Struct, frozen=True):
    """How a node of a parallel job ended. Its machine is rid of it, but whether it counts depends on the others."""

    run: Placement
    outcome: Finished | Faulted
    at: float
    was_stopped: bool = False


class Kept(Struct, frozen=True, dict=True):
    generation: Generation
    seconds_of_work: int
    """Over all the runs that led to it."""

    @cached_property
    def hashes(self) -> frozenset[str]:
        return frozenset(entry.sha256 for entry in self.generation.contents.stored())

    @cached_property
    def size(self) -> int:
        return sum(entry.size for entry in self.generation.contents.stored())


class Job(Struct, omit_defaults=True, gc=False):
    """It is in no cycle, since it refers to nothing that refers to jobs."""

    id: JobId
    differences: AdJson
    input_set: int
    status: JobStatus = JobStatus.IDLE
    attempts: int = 0
    placement: Placement | None = None
    room_on: str | None = None
    """The machine that is making room for this job, while it waits."""
    provisional: Provisional | None = None
    gang_port: int = 0
    """For node 0 of a parallel job: that of its latest round."""
    events_logged: int = 0
    events_delivered: int = 0
    total_usage: RunUsage = RunUsage()
    kept: tuple[Kept, ...] = ()
    """Its generations, newest last."""
    runs_lost: int = 0
    """Evictions in a row that left nothing to go on from."""
    is_held_with_dag: bool = False
    is_removed_twice: bool = False
    """Of a DAG, which then loses its final node too."""
    is_owed_a_last_run: bool = False
    """Of a DAG that was removed while at rest, and has yet to run its final node and write its rescue file."""
    marks: tuple[Mark, ...] = ()
    marks_dropped: int = 0
    facts: dict[str, Any] = {}
    """Job ad attributes that the schedd has added, such as HoldReason and ExitCode."""

    @property
    def is_over(self) -> bool:
        return self.status in _OVER

    @property
    def seconds_kept(self) -> int:
        """The work that its newest generation holds."""
        return self.kept[-1].seconds_of_work if self.kept else 0

    @property
    def is_delivered(self) -> bool:
        return self.events_delivered >= self.events_logged

    def is_open_to(self, verb: str) -> bool:
        if verb == "release":
            return self.status == JobStatus.HELD
        if verb == "hold":
            return not self.is_over and self.status != JobStatus.HELD
        if verb == "vacate" and self.provisional:
            return True  # to the other nodes
        if verb == "vacate":
            return self.status != JobStatus.IDLE and self.placement is not None and not self.placement.is_leaving
        if verb == "expel":
            # Removing a complete job only tells it not to stay.
            return self.status == JobStatus.REMOVED or (self.is_over and self.facts.get("LeaveJobInQueue") is False)
        return self.status != JobStatus.REMOVED

    def enter(self, status: JobStatus, now: float) -> None:
        if status != self.status:
            self.facts.update(LastJobStatus=int(self.status), EnteredCurrentStatus=int(now))
            self.status = status

    def forget_host(self) -> None:
        if "RemoteHost" in self.facts:
            self.facts["LastRemoteHost"] = self.facts.pop("RemoteHost")

    def count(self, fact: str, more: int = 1) -> None:
        self.facts[fact] = self.facts.get(fact, 0) + more
