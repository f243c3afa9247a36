"""The dashboard: signing a browser in, and the data of its Pool and Jobs views.

The page is `GET /`, which is `manager/dashboard/static/index.html`, and every other file in that folder is at
`GET /static/DIGEST/PATH`. They are open to anyone, and hold no data. Their policy allows scripts, styles, images and
calls from this origin alone (images also as `data:`), and no inline script, inline style, `eval` or HTML from a string.

A sign-in link is `/#sign-in=SECRET`. The page takes the secret out of the address bar, trades it for a token, keeps
that in `localStorage`, and sends `Authorization: Bearer TOKEN` with each call. There is no cookie: a browser would
send one to every port of 127.0.0.1, and with other sites' requests. The token stands for the member who asked for the
link, on every route but those by which a home submits jobs and moves files. After a 401, a new link is needed.

Every route here is a POST of JSON. An error is a `Refusal`, and 502 is the relay's word that the manager is out of
reach. Times are seconds since 1970 by the manager's clock. A job's id is `[cluster, proc]`.

    /v1/dashboard/link      user, admin   LinkRequest   -> Link       not open to a browser
    /v1/dashboard/sign-in   anyone        SignIn        -> SignedIn
    /v1/dashboard/sign-out  user, admin   null          -> null
    /v1/overview/me         user, admin   null          -> Me
    /v1/overview/machines   user, admin   MachineQuery  -> Machines
    /v1/overview/batches    user, admin   BatchQuery    -> Batches
    /v1/overview/batch      user, admin   BatchJobQuery -> BatchJobs  404 once it has left the history
    /v1/overview/job        user, admin   JobId         -> JobStory   403 for another's job, unless to an admin
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlepool.protocol.api import Role
from idlepool.protocol.dag_progress import DagProgress
from idlepool.protocol.ids import JobId

LINK_SECONDS = 300
SIGN_IN_PATH = "/v1/dashboard/sign-in"
BROWSER_PREFIX = "browser."
"""How a browser's token begins. No other has a full stop."""
RELAY_HEADER = "Idlepool-Relay"
"""A relay adds its key to each call, so what a browser has stored is worth nothing once that relay has stopped."""

_Text = Annotated[str, Meta(max_length=200)]
_Number = Annotated[int, Meta(ge=0, le=1 << 53)]
_PageSize = Annotated[int, Meta(ge=0, le=200)]

MachineState = Literal["working", "suspended", "free", "owner", "drained", "benched", "incompatible", "offline"]
"""`suspended`: all its jobs are frozen. `owner`: it has no job, and takes none for a reason of its own."""
TroubleKind = Literal["benched", "sensor", "sandbox", "policy", "token", "release"]
JobState = Literal["idle", "running", "suspended", "held", "completed", "failed", "removed"]
"""`failed` is complete, with a bad exit code or by a signal. Of another's jobs, a user sees those as `completed`."""
MomentKind = Literal[
    "submitted",
    "started",
    "suspended",
    "resumed",
    "checkpointed",
    "disconnected",
    "reconnected",
    "evicted",
    "retried",
    "held",
    "released",
    "completed",
    "failed",
    "removed",
]
"""A run lasts from `started` to the next `evicted`, `retried`, `held`, `completed`, `failed` or `removed`."""


class LinkRequest(Struct):
    relay_key: Annotated[str, Meta(min_length=32, max_length=200)]
    insist_on_relay: bool = False


class Link(Struct):
    secret: str
    address: str = ""
    """Where browsers reach the manager under the site's certificate. If empty, the secret is good only by the relay."""
    problem: str = ""
    """Why the site's certificate is not in use, if it has one."""


class SignIn(Struct):
    secret: _Text


class SignedIn(Struct):
    token: str


class Me(Struct):
    name: str
    role: Role
    manager: str
    """The first of the pool's addresses."""
    version: str
    now: float
    notices: list[str]
    """For an admin: what is wrong with the manager itself, such as a full disk or a bad certificate."""


class MachineQuery(Struct):
    state: MachineState | None = None
    troubled: bool = False
    text: _Text = ""
    """Part of the name, in any letter case."""
    offset: _Number = 0
    limit: _PageSize = 50


class Trouble(Struct, frozen=True):
    kind: TroubleKind
    sentence: str


class MachineRow(Struct):
    id: str
    """What to give `/v1/machines/drain`, since a machine that is offline may have a namesake."""
    name: str
    state: MachineState
    reason: str
    """Why it takes no job, as `idlepool status` says it. Empty if it would."""
    platform: str
    sandbox: str
    cores: int
    cores_working: int
    cores_free: int
    memory_mib: int
    gpus: int
    jobs: int
    drained: bool
    troubles: list[Trouble]


class Machines(Struct):
    """The totals are the whole pool's, whatever the query. Cores are those of connected machines."""

    states: dict[MachineState, int]
    troubled: int
    cores: int
    cores_working: int
    cores_free: int
    """The cores that are neither working nor free are with their owners, or withheld."""
    jobs: dict[JobState, int]
    """Everyone's unfinished jobs: `idle`, `running`, `suspended` and `held`."""
    matching: int
    rows: list[MachineRow]
    """By name."""


class BatchQuery(Struct):
    everyone: bool = False
    """Or only the caller's."""
    finished: bool = False
    """Those that have left the queue, last to leave first. Or those in it, newest first."""
    after: _Number | None = None
    """The `next` of the page before."""
    limit: _PageSize = 50


class Estimate(Struct):
    seconds: float | None
    """None when there is no honest figure."""
    basis: str
    """A sentence: what the figure assumes, or why there is none."""


class BatchRow(Struct):
    """One user's clusters that shared a batch name in the queue, or one cluster with none, or a DAG with its nodes."""

    id: int
    """Its first cluster. For a DAG, that is the DAG's own job, through which its nodes are held or removed."""
    owner: str
    name: str
    """May be empty."""
    queued_at: float
    ended_at: float | None
    total: int
    jobs: dict[JobState, int]
    """Every state, adding up to `total`. For a DAG: its nodes' jobs so far, without its own."""
    dag: DagProgress | None
    dag_state: JobState | None
    left: Estimate | None
    """None once nothing is left."""
    may_manage: bool


class Batches(Struct):
    rows: list[BatchRow]
    next: int | None


class BatchJobQuery(Struct):
    batch: _Number
    """The `id` of a batch, or any other cluster of it."""
    state: JobState | None = None
    after: tuple[_Number, _Number] | None = None
    """The `next` of the page before."""
    limit: _PageSize = 50


class JobRow(Struct):
    id: JobId
    state: JobState
    node: str
    """Its name in its DAG."""
    machine: str
    """Where it runs, or last ran."""
    since: float
    """When it entered its state."""
    starts: int
    seconds_run: float
    note: str
    """Why it is held or was removed, or how it ended. Empty if the caller may not know."""


class BatchJobs(Struct):
    batch: BatchRow
    clusters: list[int]
    """Those to name, as `[cluster, null]` in the patterns of `/v1/jobs/act`, to act on the whole batch."""
    notes: list[str]
    """Sentences: why its first waiting job waits, why its first held one is held, and what holds a DAG up."""
    rows: list[JobRow]
    """By id, with those in the history. A page may be short and yet have a `next`."""
    next: JobId | None


class Moment(Struct):
    at: float
    kind: MomentKind
    machine: str
    """Empty outside a run."""
    detail: str


class JobStory(Struct):
    job: JobRow
    owner: str
    batch: int | None
    batch_name: str
    command: str
    cores: int | None
    memory_mib: int | None
    """What it asks for, where that is a number."""
    seconds_kept: int
    seconds_lost: int
    actions: list[Literal["hold", "release", "remove"]]
    """The verbs of `/v1/jobs/act` that would now do something."""
    moments: list[Moment]
    """Oldest first."""
    moments_dropped: int
    """A long life loses its older checkpoints and suspensions first, and then its oldest runs."""
    now: float
