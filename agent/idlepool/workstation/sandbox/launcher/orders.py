"""What the agent tells the launcher. It travels on a socket, so none of it shows in `ps`."""

import marshal
import os

_LENGTH_BYTES = 4


class Orders:
    argv: list[bytes]
    environment: dict[bytes, bytes]
    folder: str
    """The working folder, as the job sees it."""
    streams: list[int]
    """Inherited descriptors, which become 0, 1 and 2."""
    account: tuple[int, int] | None = None
    """The user and group to change to."""
    cgroup: str | None = None
    legacy_cgroup: str | None = None
    """Its twin, where the processor is still shared out by version 1."""
    idle: bool = True
    namespaces_of: int | None = None
    """A process whose namespaces the job joins. Without one, the launcher stays as the job's keeper."""
    is_inside: bool = False
    """The launcher was born among that one's processes, and so can itself become the job."""
    root: str = ""
    """A folder in those namespaces that is to become their root."""
    landlock: tuple[int, list[str], list[str]] | None = None
    """The version, the readable paths and the writable paths."""
    seccomp_filter: bytes | None = None
    most_tasks: int | None = None
    closed_ports: list[int] | None = None
    """Given only to a job that shares the machine's network."""
    fence_sockets: int = 0
    """The Landlock version with which to keep the job from sockets outside its sandbox, if it could see any."""
    gate: tuple[int, bytes] | None = None
    """The number of the `seccomp` call, and a filter that makes some calls wait for the agent."""
    hand_back: int | None = None
    """An inherited socket, on which the agent gets descriptors that only the job's first process can open."""
    trial: list[tuple[str, str, str | int]] | None = None
    """Feats to try, in place of running a program."""
    errand: str = ""
    """The module to start as the launcher, if its own work takes the program's place."""
    makes_copies: bool = False
    """In place of starting a job."""

    def inherited(self) -> list[int]:
        return self.streams if self.hand_back is None else [*self.streams, self.hand_back]

    def encode(self) -> bytes:
        body = marshal.dumps(vars(self))
        return len(body).to_bytes(_LENGTH_BYTES) + body

    @classmethod
    def receive(cls, descriptor: int) -> "Orders":
        orders = cls()
        length = int.from_bytes(_read(descriptor, _LENGTH_BYTES))
        orders.__dict__ = marshal.loads(_read(descriptor, length))
        return orders


def _read(descriptor: int, length: int) -> bytes:
    heard = b""
    while len(heard) < length:
        if not (more := os.read(descriptor, length - len(heard))):
            raise EOFError("the agent hung up before it gave its orders")
        heard += more
    return heard
