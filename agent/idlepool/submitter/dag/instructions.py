"""What a DAG's core asks of its shell."""

from msgspec import Struct

from idlepool.formats.dag import Progress


class RunScript(Struct, frozen=True):
    """Answered by `ScriptEnded`."""

    node: int
    retry: int
    is_post: bool
    command: list[str]


class StopScript(Struct, frozen=True):
    """Kill it, even if an earlier shell started it, before the next instruction. Nothing answers it."""

    node: int


class Prepare(Struct, frozen=True):
    """Read the node's files and upload its inputs. Answered by `Prepared`, `CrowdedOut` or `NotSubmitted`."""

    node: int
    progress: Progress


class StopPreparing(Struct, frozen=True):
    node: int


class Send(Struct, frozen=True):
    """Queue what was prepared. Answered by `Sent` or `NotSubmitted`."""

    node: int
    retry: int


class Verify(Struct, frozen=True):
    """Ask whether an earlier shell's `Send` arrived. Answered by `Sent` or `FoundUnsent`."""

    node: int
    retry: int
    cluster: int


class Remove(Struct, frozen=True):
    clusters: list[int]
    reason: str


class WakeAt(Struct, frozen=True):
    """Answered by `TimePassed`."""

    at: float


class Conclude(Struct, frozen=True):
    """Write a rescue file, or retire those that there are. Answered by `Concluded`."""

    needs_rescue: bool


Instruction = RunScript | StopScript | Prepare | StopPreparing | Send | Verify | Remove | WakeAt | Conclude
