"""Users' quotas of storage at the manager: the bodies of their routes, and the calls."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.https import ManagerConnection

LARGEST_QUOTA = 1 << 60


class Storage(Struct, rename="pascal"):
    """In bytes. A file counts once, under the first of these that it is."""

    name: str
    quota: int
    results: int = 0
    """Those that have yet to go home."""
    checkpoints: int = 0
    software: int = 0
    inputs: int = 0
    """Also those of a submit that is under way."""

    @property
    def used(self) -> int:
        return self.results + self.checkpoints + self.software + self.inputs


class SetQuota(Struct):
    user: str | None
    """None for all who have no quota of their own."""
    size: Annotated[int, Meta(ge=1, le=LARGEST_QUOTA)] | None
    """None goes back to the default."""


def storage(client: ManagerConnection) -> list[Storage]:
    """The caller's, or for an administrator everyone's."""
    return client.call("storage", None, list[Storage])


def set_quota(client: ManagerConnection, change: SetQuota) -> None:
    client.call("storage/quota", change, type(None))
