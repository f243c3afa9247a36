"""What the schedd remembers. A job is its cluster's ad plus its own differences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct

from idlepool.classad import ClassAd
from idlepool.classad.analysis import is_true
from idlepool.classad.metering import Meter
from idlepool.formats.userlog import RunUsage
from idlepool.manager.schedd.baggage import Baggage, Editions
from idlepool.manager.schedd.jobs import Jobs
from idlepool.manager.schedd.kin import Kin, NodeKinds
from idlepool.protocol.channel import AdJson, Evicted, Faulted, Finished
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import PARALLEL_UNIVERSE, AttemptId, JobId, JobStatus
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.overview import JobState, MomentKind
from idlepool.protocol.resources import Resources
from idlepool.protocol.software import Software

STARTING_VALUES = ClassAd(
    {
        **dict.fromkeys(("NumJobStarts", "NumJobCompletions", "NumJobReconnects", "NumHolds", "TotalSuspensions"), 0),
        **dict.fromkeys(("CumulativeSuspensionTime", "CommittedTime", "CommittedSuspensionTime"), 0),
        **dict.fromkeys(("NumCkpts", "LostTime"), 0),
        **dict.fromkeys(("RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu"), 0.0),
    }
)
_PERIODIC = {
    *("periodichold", "periodicrelease", "periodicremove", "periodicvacate", "timerremove"),
    *("allowedjobduration", "allowedexecuteduration"),
}
_WITHOUT_EXIT_POLICY = {"onexithold": False, "onexitremove": True}
_WORTH_PRINTING_ONCE = 10
_LOCAL_UNIVERSES = (7, 12)
_OVER = (JobStatus.COMPLETED, JobStatus.REMOVED)
_SETS_A_JOB_APART = {
    *_PERIODIC,
    *("jobstatus", "jobuniverse", "jobbatchname", "dagmanjobid"),
    *("holdreason", "holdreasoncode", "holdreasonsubcode"),
}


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
        return "DAG_File" in self.ad and self.size == 1 and self.ad.get("JobUniverse") in _LOCAL_UNIVERSES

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


@dataclass(slots=True)
class Cluster:
    record: ClusterRecord
    jobs: Jobs = field(default_factory=Jobs)
    shared_ad: ClassAd = field(init=False)
    left_in_queue: set[int] = field(default_factory=set)
    """Jobs that are complete and delivered, and that LeaveJobInQueue keeps."""
    kin: Kin = field(init=False)
    node_kinds: NodeKinds | None = field(init=False)
    """Of a DAG."""
    stirred_at: float = 0
    """When one of its jobs, or a DAG's node, last changed."""
    costly_groups: int = 0
    """How many have been held for the time that they take to match."""
    _is_costly_to_keep: bool = False
    _all_have_periodic_policy: bool = field(init=False)
    _all_have_exit_policy: bool = field(init=False)
    _shared_json: tuple[AdJson, dict[str, str]] | None = None
    """With the spelling of each name."""
    _editions: dict[int, Editions] = field(default_factory=dict)
    _baggage: dict[int, Baggage | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.shared_ad = ClassAd.from_json(self.record.ad, STARTING_VALUES)
        self.shared_ad["EnteredCurrentStatus"] = self.record.queued_at
        self.kin, self.node_kinds = Kin(self.record.id), NodeKinds() if self.is_dag else None
        self._all_have_periodic_policy = _has_periodic_policy(self.record.ad)
        self._all_have_exit_policy = _has_exit_policy(self.record.ad)

    @property
    def is_gang(self) -> bool:
        return self.record.ad.get("JobUniverse") == PARALLEL_UNIVERSE

    @property
    def is_dag(self) -> bool:
        return self.record.is_dag

    @property
    def is_final_node(self) -> bool:
        return self.record.ad.get("DAGIsFinal") is True

    def has_periodic_policy(self, job: Job) -> bool:
        return self._all_have_periodic_policy or _has_periodic_policy(job.differences)

    def has_policy(self, job: Job) -> bool:
        return self._all_have_exit_policy or _has_exit_policy(job.differences) or self.has_periodic_policy(job)

    def only_waits(self, own_names: Iterable[str]) -> bool:
        """Whether its jobs, with such attributes of their own, need nothing done for them until they are matched."""
        ad = self.record.ad
        is_special = self.is_gang or ad.get("JobUniverse") in _LOCAL_UNIVERSES or self._all_have_periodic_policy
        is_held = ad.get("JobStatus") == JobStatus.HELD
        return not (is_special or is_held or self.record.dag) and _SETS_A_JOB_APART.isdisjoint(
            map(str.lower, own_names)
        )

    def is_local(self, job: Job) -> bool:
        universe = job.differences.get("JobUniverse", self.record.ad.get("JobUniverse"))
        return universe in _LOCAL_UNIVERSES and not self.is_gang

    def software_set_of(self, job: Job) -> int:
        return self.record.software_set_of[job.input_set] if self.record.software_set_of else 0

    def baggage_of(self, job: Job) -> Baggage | None:
        if job.input_set not in self._baggage:
            record, number = self.record, self.software_set_of(job)
            if number not in self._editions:
                software = record.software_sets[number] if record.software_sets else ()
                self._editions[number] = Editions.of(record.owner, software)
            inputs = record.input_sets[job.input_set]
            self._baggage[job.input_set] = Baggage.of(record.owner, inputs, self._editions[number])
        return self._baggage[job.input_set]

    def software_offered(self, job: Job) -> tuple[Software, ...]:
        """To the machine that has the job: one, or none."""
        edition = job.placement.edition if job.placement else None
        return () if edition is None else (self.record.software_sets[self.software_set_of(job)][edition],)

    def keeps(self, job: Job, meter: Meter) -> bool:
        """Whether a job that is over stays in the queue."""
        if job.status != JobStatus.COMPLETED or self._is_costly_to_keep:
            return False
        if "LeaveJobInQueue" not in self.shared_ad and "leavejobinqueue" not in map(str.lower, job.differences):
            return False
        ad = self.ad_of(job)
        stays = is_true(meter.evaluate(ad.get("LeaveJobInQueue"), ad))
        self._is_costly_to_keep = meter.is_spent
        return stays

    def ad_of(self, job: Job) -> ClassAd:
        return self._ad_upon(self.shared_ad, job)

    def json_of(self, job: Job) -> AdJson:
        """That of its ad, for which the expressions that many jobs share are printed only once."""
        if len(self.jobs) < _WORTH_PRINTING_ONCE:
            return self.ad_of(job).to_json()
        if self._shared_json is None:
            self._shared_json = self.shared_ad.to_json(), {name.lower(): name for name in self.shared_ad}
        shared, spelling = self._shared_json
        own = self._ad_upon(None, job).to_json()
        return shared | {spelling.get(name.lower(), name): value for name, value in own.items()}

    def _ad_upon(self, shared: ClassAd | None, job: Job) -> ClassAd:
        own = ClassAd.from_json(job.differences, shared) if job.differences else shared
        # Set last, so that no submit file can claim to be someone else's.
        identity = {
            "ClusterId": job.id.cluster,
            "ProcId": job.id.proc,
            "Owner": self.record.owner,
            "User": self.record.owner,
            "SubmitHome": self.record.home,
            "QDate": self.record.queued_at,
            "TotalSubmitProcs": self.record.size,
            "JobStatus": int(job.status),
        }
        return ClassAd(job.facts | identity, own)


def own_names(jobs: list[Job]) -> set[str]:
    return set(chain.from_iterable([job.differences for job in jobs]))


def batch_name_in(ad: AdJson) -> str:
    name = ad.get("JobBatchName")
    return name if isinstance(name, str) and not name.startswith("/Expr(") else ""


def _has_exit_policy(ad: AdJson) -> bool:
    return any(_WITHOUT_EXIT_POLICY.get(name.lower(), value) is not value for name, value in ad.items())


def _has_periodic_policy(ad: AdJson) -> bool:
    if _PERIODIC.isdisjoint(map(str.lower, ad)):
        return False
    return any(value is not False and name.lower() in _PERIODIC for name, value in ad.items())
