"""Inviting, grouping and forgetting: the bodies of their routes, and the calls.

Each is a POST, open to an administrator alone.

| Route | Body | Answer |
|---|---|---|
| `/v1/invite` | `api.InviteRequest` | `Invitation`. One for a user who exists is for a further device of theirs |
| `/v1/members` | `null` | `list[access.Membership]`: each machine, and each device of each user |
| `/v1/revoke` | `api.Revocation` | A sentence. Given an id, it puts out only that machine or device |
| `/v1/groups` | `null` | `list[Group]` |
| `/v1/groups/change` | `GroupChange` | `list[Group]`, as they then are |
| `/v1/forget` | `Forgetting` | `Forgotten` |
"""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.api import InviteRequest, Role
from idlepool.protocol.https import ManagerConnection

_Machines = Annotated[list[Annotated[str, Meta(max_length=100)]], Meta(max_length=20_000)]


class InstallLine(Struct):
    system: str
    """`Linux`, `macOS`, `Windows` or `Any system`."""
    how: str
    """For whom it installs, and where to type it."""
    line: str


class Invitation(Struct):
    invite: str
    lines: list[InstallLine]
    notes: list[str]
    """What to know before sending it, such as that its bearer will see an existing user's jobs."""


class Group(Struct):
    name: str
    machines: int
    policy: str
    """As it was written: lines of `Name = value`, and comments."""


class GroupChange(Struct):
    """Made all together or not at all. A group that does not exist yet is created."""

    name: str
    add: _Machines = []
    """By name or id. A machine is in one group at most, so this takes it out of any other."""
    remove: _Machines = []
    policy: str | None = None
    """In place of the present one. A mistake is refused with 400, and a cause that starts `line N: `."""
    delete: bool = False
    """Its machines stay in the pool, in no group."""


class Forgetting(Struct):
    name: str
    """A machine's or a user's name, or an id. The id of any of a user's devices stands for the user."""
    confirmed: bool = False
    """Without this nothing is changed, and the answer says what would go."""


class Forgotten(Struct):
    role: Role
    name: str
    summary: str
    """What goes, in a sentence or two to confirm."""
    id: str = ""
    """What to give as the name when confirming, so that no namesake is meant by then."""
    devices: int = 0
    jobs: int = 0
    """A user's in the queue, or those that a machine has."""
    running: int = 0
    history: int = 0
    files: int = 0
    """Those that nobody else holds."""
    file_bytes: int = 0
    finished: bool = False
    """False after a confirmation if the manager is still at it. It goes on by itself, also after a restart."""


def invitation(client: ManagerConnection, request: InviteRequest) -> Invitation:
    return client.call("invite", request, Invitation)


def groups(client: ManagerConnection) -> list[Group]:
    return client.call("groups", None, list[Group])


def change_group(client: ManagerConnection, change: GroupChange) -> list[Group]:
    return client.call("groups/change", change, list[Group])


def forget(client: ManagerConnection, forgetting: Forgetting) -> Forgotten:
    return client.call("forget", forgetting, Forgotten)
