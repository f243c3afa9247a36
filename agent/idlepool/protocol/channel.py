"""Messages on the WebSocket between an agent and the manager.

An agent numbers its reports on each attempt and repeats them, after every reconnection, until they are acknowledged.
Every other message is safe to lose along with its connection, because `Hello` restates all that matters.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.holdings import Holds
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources

CHANNEL_PATH = "/v1/agent"
SECOND_HEADER = "Idlepool-Second"
"""Sent by an agent that was turned away because its token is in use, so that it displaces none of the first's jobs."""
MAX_MESSAGE_BYTES = 32 << 20
MAX_PEEK_BYTES = 64 << 10
MAX_ENCLOSED_OUTPUTS = 4
NO_SENSOR = "it cannot tell whether its owner is there"
NO_POLICY = "its policy file has a mistake"
"""These two are the values of an ad's `Reason` that the manager takes for faults."""

AdJson = dict[str, Any]
WallTime = Annotated[float, Meta(ge=0, le=1e11)]
Port = Annotated[int, Meta(ge=1, le=65535)]


class _Message(Struct, frozen=True, tag=True):
    pass


class Started(_Message, frozen=True):
    pass


class Suspended(_Message, frozen=True):
    processes: int


class Resumed(_Message, frozen=True):
    pass


class Progressed(_Message, frozen=True):
    """What a long run has used so far. Sent now and then."""

    usage: RunUsage


class Transferring(_Message, frozen=True):
    """Told only of a transfer that proves long. That of the input comes before `Started`."""

    direction: Literal["input", "output"]
    finished: bool


class Checkpointed(_Message, frozen=True):
    """Its files are in the store. One made at a vacate comes before `Evicted`."""

    generation: Generation
    usage: RunUsage


class Declined(_Message, frozen=True):
    """The job never started here, through no fault of its own."""

    reason: str


class Evicted(_Message, frozen=True):
    reason: str
    code: int
    usage: RunUsage
    failed_generation: int | None = None
    """The generation that the run was offered, if it could not be restored."""


class Faulted(_Message, frozen=True):
    """The job would fail like this anywhere, so it is to be held."""

    reason: str
    code: int
    subcode: int
    usage: RunUsage
    outputs: Outputs | None = None


class Finished(_Message, frozen=True):
    exit_code: int | None
    signal: int | None
    usage: RunUsage
    outputs: Outputs
    left_behind: str = ""
    """What the job made that does not come home, in words for its ad (`OutputsLeftBehind`) and its log."""
    enclosed: dict[str, bytes] = {}
    """By SHA-256, the content of outputs that were not uploaded. The manager stores it before it acknowledges."""


Outcome = Declined | Evicted | Faulted | Finished
News = Started | Suspended | Resumed | Progressed | Transferring | Checkpointed | Outcome
OUTCOME_NUMBER = 1 << 62
"""An outcome's report number. It is always the last, even from an agent that restarted and lost count."""


class Report(_Message, frozen=True):
    attempt: AttemptId
    number: int
    at: WallTime
    news: News


class Advert(_Message, frozen=True):
    ad: AdJson
    total: Resources
    resting_cpus: int = 0
    """Of the total, those that are not on offer just now: the machine is hot, or its owner's programs use them."""
    wants_demand: bool = False
    """The machine would stay awake for waiting work, so it wants to be told of any."""
    holds: Holds = ()
    """A `holding_key` for each software and large input that is kept here. Not in the ad, which any user may read."""
    address: str = ""
    """Where the other nodes of a parallel job reach this machine. Not in the ad either."""
    ports: tuple[Port, Port] = (20000, 29999)
    """The first and the last that a node 0 may be given here."""
    sandbox_advice: str = ""
    """Why its sandbox is not the full one. For administrators, so not in the ad."""


class Hello(_Message, frozen=True):
    name: str
    advert: Advert
    attempts: tuple[AttemptId, ...]
    sent_at: float


class Heartbeat(_Message, frozen=True):
    sent_at: float


FromAgent = Hello | Advert | Heartbeat | Report


class LeaseGranted(_Message, frozen=True):
    """Counted from when the agent asked, by the agent's clock, so it ends there before it ends at the manager."""

    asked_at: float
    seconds: float


class Gang(Struct, frozen=True):
    """What one node of a parallel job needs to find the others. It lasts for one round: all start afresh together."""

    node: int
    addresses: tuple[str, ...]
    """Of each node's machine, by node. Nodes that share a machine have the same."""
    secret: str
    """Made anew for each round, and told only to its nodes."""
    port: int
    """Where node 0 may listen. It differs from that of the round before, and of every other gang that is running."""


class Offer(_Message, frozen=True):
    attempt: AttemptId
    ad: AdJson
    inputs: Inputs
    claim: Resources
    resume: Generation | None = None
    gang: Gang | None = None
    enclosed: dict[str, bytes] = {}
    """The content of some small inputs, by SHA-256. They are in the store too."""
    may_enclose_bytes: int = 0
    """How much of its outputs, in all, the job's `Finished` may carry."""


class Cancel(_Message, frozen=True):
    attempt: AttemptId


class Acknowledged(_Message, frozen=True):
    attempt: AttemptId
    number: int


class Vacate(_Message, frozen=True):
    """Send the job away in good order, with the time that the owner's policy grants. Safe to repeat."""

    attempt: AttemptId
    reason: str
    code: int


class Demand(_Message, frozen=True):
    """Whether jobs wait that could run here with the owner away. False at the start of each connection."""

    waiting: bool


class TokenShared(_Message, frozen=True):
    """Another machine calls with this one's token. The address is empty once it has stopped."""

    address: str


class GroupPolicy(_Message, frozen=True):
    """Sent first on each connection, and at each change. The name is empty for a machine that is in no group."""

    name: str = ""
    settings: dict[str, str] = {}


FromManager = LeaseGranted | Offer | Cancel | Vacate | Demand | Acknowledged | TokenShared | GroupPolicy


class Peek(_Message, frozen=True):
    """Asks for a piece of a running job's output. It and its answer pass both cores by."""

    question: int
    attempt: AttemptId
    stream: Literal["stdout", "stderr"]
    offset: Annotated[int, Meta(ge=0)] | None
    """None asks for the end."""


class Peeked(_Message, frozen=True):
    question: int
    offset: Annotated[int, Meta(ge=0)] = 0
    data: Annotated[bytes, Meta(max_length=MAX_PEEK_BYTES)] = b""
