"""What a DAG's core is told. Each is journalled first, and hearing them all again rebuilds the core."""

from msgspec import Struct

from idlepool.protocol.ids import JobId


class _Event(Struct, frozen=True, tag=True, array_like=True, gc=False):
    at: float
    """The wall clock, since a DEFER must outlast a restart of the machine."""


class Restarted(_Event, frozen=True):
    """A new shell has taken over. What the last one had under way is lost, and nothing starts until `Resumed`."""


class Resumed(_Event, frozen=True):
    """The manager wants the DAG's job to run."""


class Paused(_Event, frozen=True):
    """The DAG's job is held or vacated."""


class Removed(_Event, frozen=True):
    spares_final: bool = True
    """False once the DAG's job has left the queue."""


class TimePassed(_Event, frozen=True):
    pass


class ScriptEnded(_Event, frozen=True):
    node: int
    retry: int
    is_post: bool
    status: int
    """Its exit code, or minus its signal."""
    last_words: str = ""


class Prepared(_Event, frozen=True):
    """The node's inputs are uploaded and its clusters numbered, but nothing is queued."""

    node: int
    retry: int
    sizes: dict[int, int]
    """The number of jobs in each cluster."""
    warnings: tuple[str, ...] = ()


class Sent(_Event, frozen=True):
    node: int
    retry: int


class FoundUnsent(_Event, frozen=True):
    node: int
    retry: int


class NotSubmitted(_Event, frozen=True):
    node: int
    retry: int
    why: str


class CrowdedOut(_Event, frozen=True):
    """Its inputs do not fit in the user's quota, but may once other nodes have ended."""

    node: int
    retry: int
    why: str


class HeldUp(_Event, frozen=True):
    """The manager cannot take the node just now. It is asked again and again."""

    node: int
    retry: int
    why: str


class JobEnded(_Event, frozen=True):
    """Its outputs are on disk."""

    job: JobId
    status: int | None
    """Its exit code, or minus its signal. None if it was removed."""


class JobStuck(_Event, frozen=True):
    job: JobId
    why: str
    """What follows "job 12.0"."""


class JobFreed(_Event, frozen=True):
    job: JobId


class ClusterLeft(_Event, frozen=True):
    """It is no longer in the queue, so its jobs that have not ended count as removed."""

    cluster: int


class Concluded(_Event, frozen=True):
    rescue: str = ""
    problem: str = ""
    """Why there is no rescue file, though one was due."""


OfTheRun = Restarted | Resumed | Paused | Removed | TimePassed | Concluded
OfATry = ScriptEnded | Prepared | Sent | FoundUnsent | NotSubmitted | CrowdedOut | HeldUp
OfTheQueue = JobEnded | JobStuck | JobFreed | ClusterLeft
Event = OfTheRun | OfATry | OfTheQueue
