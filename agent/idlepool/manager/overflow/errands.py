"""What the manager asks of its envoy, the process that holds the HTCondor bindings, and what it is told."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlepool.protocol.files import Outputs
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.resources import Resources

BINDINGS = "htcondor2"
PIECES = "pieces"
"""In the envoy's folder: the outputs that it last fetched, each named by its hash."""
Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Expected(Struct, frozen=True):
    """What is to come back."""

    keeps_stdout: bool
    stderr: Literal["kept", "merged", "dropped"]
    routes: OutputRoutes


class Shipment(Struct, frozen=True):
    """All of a job that leaves this pool."""

    claim: Resources
    requirements: str
    program: str
    arguments: list[str]
    environment: dict[str, str]
    inputs: Inputs
    expected: Expected


class RemoteJob(Struct, frozen=True):
    """As its schedd describes it, which need not be the truth."""

    cluster: int
    attempt: str
    status: int
    seconds_since_start: Amount = 0
    seconds_since_end: Amount = 0
    hold_reason: str = ""
    hold_code: int = 0
    hold_subcode: int = 0
    exit_code: int | None = None
    signal: int | None = None
    user_seconds: Amount = 0
    system_seconds: Amount = 0
    memory_kib: Amount = 0
    disk_kib: Amount = 0


class _Message(Struct, frozen=True, tag=True):
    pass


class List(_Message, frozen=True):
    """All the jobs there that bear this pool's tag."""


class Remove(_Message, frozen=True):
    clusters: list[int]


class Submit(_Message, frozen=True):
    """The job is held there until its inputs come, so by itself this can make nothing run."""

    attempt: str
    shipment: Shipment
    files: dict[str, str]
    """The path of each input, by its hash."""


class Spool(_Message, frozen=True):
    """Sends the inputs of the job that was last submitted, which lets it run."""


class Fetch(_Message, frozen=True):
    cluster: int
    expected: Expected
    inputs: Inputs
    with_files: bool
    """Or only its streams."""


class Errand(Struct, frozen=True):
    collector: str
    schedd: str
    pool_tag: str
    seconds: int
    """After which the envoy ends itself, whatever it is waiting for."""
    room: int
    """The largest file that it may write."""
    task: List | Remove | Submit | Spool | Fetch


class Done(_Message, frozen=True):
    pass


class Failed(_Message, frozen=True):
    reason: str


class Listing(_Message, frozen=True):
    jobs: list[RemoteJob]
    is_confined: bool


class Submitted(_Message, frozen=True):
    cluster: Annotated[int, Meta(ge=1, le=1 << 31)]


class Fetched(_Message, frozen=True):
    outputs: Outputs
    left_behind: str = ""


class Unfit(_Message, frozen=True):
    """The job's inputs cannot be sent, or its outputs cannot come home, however often that is tried."""

    reason: str
    subcode: int
    outputs: Outputs = Outputs()


class Unstarted(_Message, frozen=True):
    """The machine there lacked something that the job needs."""

    reason: str


Answer = Done | Failed | Listing | Submitted | Fetched | Unfit | Unstarted
