"""Asking the manager for a piece of a running job's output."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlepool.protocol.ids import JobPattern


class TailRequest(Struct, frozen=True):
    job: JobPattern
    stream: Literal["stdout", "stderr"] = "stdout"
    run: int | None = None
    """The run that `offset` is in. A later one is read from its start, and None asks for the last lines."""
    offset: Annotated[int, Meta(ge=0, le=1 << 62)] = 0


class Tail(Struct, frozen=True):
    job: JobPattern
    state: Literal["waiting", "running", "silent", "delivering", "completed", "stopped"]
    situation: str
    """The rest of a sentence about the job."""
    run: int
    """How many times the job has started."""
    path: str | None
    """Where the stream is delivered, on the machine that submitted the job."""
    is_from_here: bool
    offset: int = 0
    data: bytes = b""
