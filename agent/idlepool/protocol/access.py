"""Members, address lists and the audit log: the bodies of their routes, and the calls."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.api import Role
from idlepool.protocol.https import ManagerConnection

MOST_NETWORKS = 1000
_Networks = Annotated[list[Annotated[str, Meta(max_length=100)]], Meta(max_length=MOST_NETWORKS)]


class Membership(Struct):
    id: str
    role: Role
    name: str
    ends: float | None
    standing: str
    """`member`, `expired` or `revoked`."""
    host: str = ""
    """What the computer called itself when it joined. It tells a user's devices apart."""
    group: str = ""
    """Like the three that follow, only a machine's."""
    connected: bool = False
    version: str = ""
    last_seen: str = ""
    """The day in UTC, such as `2031-06-30`, and no finer. Empty if its agent has never called."""


class AccessChange(Struct):
    """Made all together or not at all."""

    allow: _Networks = []
    deny: _Networks = []
    forget: _Networks = []


class Access(Struct):
    allow: list[str]
    deny: list[str]
    cut_off: list[str] = []
    """The members whose connections the change has just closed."""


class AuditQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=1_000_000)]
    seconds: Annotated[float, Meta(gt=0)] | None = None
    """How far back to look."""
    refusals: bool = True


class AuditEntry(Struct):
    at: float
    last_at: float
    times: int
    who: str
    """Empty for a stranger, and for the manager itself."""
    member: str
    """The id of the enrolment, since a name may be shared or changed."""
    address: str
    action: str
    detail: str


def members(client: ManagerConnection) -> list[Membership]:
    return client.call("members", None, list[Membership])


def change_access(client: ManagerConnection, change: AccessChange) -> Access:
    return client.call("access", change, Access)


def audit_entries(client: ManagerConnection, query: AuditQuery) -> list[AuditEntry]:
    """The newest, oldest first."""
    return client.call("audit", query, list[AuditEntry])
