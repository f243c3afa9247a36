"""Bodies of the manager's HTTPS routes."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from idlepool.formats.userlog import LogEvent
from idlepool.protocol.channel import AdJson
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.files import Outputs, Sha256
from idlepool.protocol.ids import AttemptId, JobId, JobPattern, JobStatus
from idlepool.protocol.inputs import Inputs, SoftwareSet

MAX_BODY_BYTES = 256 << 20
LongPoll = Annotated[float, Meta(ge=0, le=60)]


class Role(StrEnum):
    MACHINE = "machine"
    USER = "user"
    ADMIN = "admin"
    SCRAPER = "scraper"
    """It may read the metrics, and nothing else."""


class Refusal(Struct):
    """The body of every error status."""

    cause: str
    fix: str = ""


class InviteRequest(Struct):
    role: Role
    user: str
    uses: Annotated[int, Meta(ge=1, le=1_000_000)]
    seconds: Annotated[float, Meta(gt=0, le=1e9)]
    ends: Annotated[float, Meta(gt=0, le=1e11)] | None = None
    """When the membership of all who use it is over."""
    group: str = ""
    """For the machines that use it."""


class EnrolRequest(Struct):
    secret: str
    home_key: str
    host: str
    only_as: Role | None = None
    """An invite for any other role is refused with 409, and not used up."""


class Enrolled(Struct):
    role: Role
    name: str
    token: str


class Departure(Struct):
    """A workstation gives up the enrolment that it calls with."""


class Revocation(Struct):
    name: str


class Reservation(Struct):
    """Asks for a cluster number. The same key always gives the same number."""

    key: Annotated[str, Meta(min_length=16, max_length=200)]


class ProcSubmission(Struct, array_like=True, gc=False):
    differences: AdJson
    input_set: Annotated[int, Meta(ge=0)]


class ClusterSubmission(Struct):
    id: Annotated[int, Meta(ge=1, le=1 << 53)]
    ad: AdJson
    input_sets: list[Inputs]
    """Without their software, which a sweep's thousands of sets have in common."""
    procs: Annotated[list[ProcSubmission], Meta(min_length=1)]
    software_sets: list[SoftwareSet] = []
    software_set_of: list[Annotated[int, Meta(ge=0)]] = []
    """For each input set. Empty if they all have the first."""

    @classmethod
    def of(cls, number: int, ad: AdJson, input_sets: list[Inputs], procs: list[ProcSubmission]) -> Self:
        """From input sets that hold their software."""
        places: dict[SoftwareSet, int] = {}
        software_set_of = [places.setdefault(inputs.software, len(places)) for inputs in input_sets]
        bare = [replace(inputs, software=()) for inputs in input_sets]
        return cls(number, ad, bare, procs, list(places), software_set_of if len(places) > 1 else [])


class Submission(Struct):
    """Queued whole or not at all. Sending it again changes nothing."""

    host: str
    clusters: list[ClusterSubmission]


class Hashes(Struct):
    sha256s: list[Sha256]
    sizes: list[Annotated[int, Meta(ge=0)]] = []
    """If given, the call is refused unless the files that are missing would fit in the caller's quota."""


class Selection(Struct):
    """The jobs that `patterns` name and those of `users`; with neither, the caller's, or with `everyone` the pool's."""

    patterns: list[JobPattern] = []
    everyone: bool = False
    users: list[str] = []
    constraint: Annotated[str, Meta(max_length=100_000)] = ""
    """A ClassAd expression that narrows the selection. Of another's job it reads only what the caller may see."""
    attributes: list[str] = []
    """Show only these, in any letter case, with those that they refer to, ClusterId and ProcId."""
    with_nodes: bool = False
    """A pattern that names a DAG stands for its nodes too."""


class DagBatch(Struct):
    job: JobId
    status: JobStatus
    progress: DagProgress
    absence: str
    """A sentence, if the computer that runs it seems to be off."""
    node_jobs: dict[str, int] = {}
    """By state. The batch's own counts include the jobs of DAGs themselves."""


class Batch(Struct):
    """One user's selected jobs with one batch name or, if they have none, in one cluster. A DAG is one batch."""

    owner: str
    name: str
    """Empty if the jobs have no batch name."""
    queued_at: int
    first: JobId
    last: JobId
    total: int = 0
    """With those of its clusters that have left the queue."""
    done: int = 0
    """Those that have left the queue, and the `completed` and `removed` ones that are still in it."""
    idle: int = 0
    running: int = 0
    suspended: int = 0
    held: int = 0
    completed: int = 0
    removed: int = 0
    idle_reason: str = ""
    """Why its first idle job waits."""
    hold_reason: str = ""
    """Why its first held job is held, if the caller may know."""
    delivery_problem: str = ""
    seconds_kept: int = 0
    """The work that its unfinished jobs' checkpoints hold."""
    seconds_lost: int = 0
    work_warning: str = ""
    """That of its first job whose work is not being kept."""
    dag: DagBatch | None = None


class HistoryQuery(Struct):
    selection: Selection
    limit: Annotated[int, Meta(ge=1, le=10_000_000)]


class Action(Struct):
    verb: Literal["remove", "hold", "release", "vacate", "expel", "edit"]
    """To `expel` a removed job is to wait no longer for its machine or its home."""
    selection: Selection
    reason: Annotated[str, Meta(max_length=2000)] = ""
    changes: AdJson = {}
    """For `edit`: the attributes to set."""


class WaitRequest(Struct):
    selection: Selection
    seconds: LongPoll


class Settled(Struct):
    """Once no selected job can move on by itself: `stuck` has those that need a person."""

    settled: bool
    stuck: list[AdJson]


class Delivery(Struct, frozen=True):
    """One event of a job's life, and the files to put in place before it is logged."""

    cursor: int
    job: JobId
    number: int
    at: float
    event: LogEvent
    outputs: Outputs | None
    abandoned: bool
    """The job has been removed: deliver what can be, and drop the rest."""


class DeliveryRequest(Struct):
    after: Annotated[int, Meta(ge=0, le=1 << 53)]
    seconds: LongPoll
    delivered: list[tuple[JobId, int]] = []
    failed: list[tuple[JobId, str]] = []


class LocalJob(Struct, frozen=True):
    """An attempt at a job of the local or scheduler universe. It is listed until its outcome has been reported."""

    attempt: AttemptId
    should_run: bool
    """If false: stop it, and report `Evicted` (or `Declined`, if it never started)."""
    started: bool = False
    """Its start has been reported, so a shadow that does not know it has lost it, and reports `Evicted`."""


class Deliveries(Struct):
    deliveries: list[Delivery]
    open_clusters: list[int]
    local_jobs: list[LocalJob] = []
    """All of this home's, each time. The long poll ends when they change."""
    restored_at: float = 0
    """When the pool was last restored from a backup. A home catches the manager up, once, before it acts on more."""
    enclosed: dict[str, bytes] = {}
    """The content of some small outputs, by SHA-256. They are in the store too."""
