"""What a home tells a manager that has been restored: all that the home heard after the backup was taken."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.ids import JobId

ROUTE = "deliveries/catch-up"

_Code = Annotated[int, Meta(ge=-(1 << 32), le=1 << 32)]
_Path = Annotated[str, Meta(max_length=32768)]


class Ending(Struct, frozen=True, array_like=True):
    """A job's last event, which is in its log, with its outputs in place. With neither code, it was removed."""

    job: JobId
    at: Annotated[float, Meta(ge=0, le=1e11)]
    exit_code: _Code | None
    signal: _Code | None


class Awaited(Struct, frozen=True):
    """A cluster that was acknowledged and is not over, yet is not among those that the manager lists."""

    id: Annotated[int, Meta(ge=1, le=1 << 53)]
    size: Annotated[int, Meta(ge=1)]
    submitted_at: Annotated[float, Meta(ge=0, le=1e11)]
    program: _Path
    log: _Path


class CatchUp(Struct):
    """Safe to repeat."""

    endings: list[Ending]
    awaited: list[Awaited]
