"""What the starter asks of any sandbox, on any operating system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from idlepool.protocol.grants import Grants


class Level(StrEnum):
    FULL = "full"
    REDUCED = "reduced"
    NONE = "none"


Touch = Literal["look", "look at link", "use", "enter", "list", "remove", "rename"]


class StandIn(NamedTuple):
    """What in scratch answers for a call's path."""

    name: str
    is_read_only: bool
    size: int | None = None
    """To be told in place of its own, while its content has yet to come."""


class FileSource(Protocol):
    async def prepare(self, touch: Touch, paths: list[str], top: str) -> StandIn | None:
        """Make scratch ready for a call. `paths` and `top`, which is scratch, are absolute, as the job sees them.

        It may be cancelled. An OSError becomes the call's error, and NoRoom stops the job.
        """


@dataclass(frozen=True)
class SoftwareFolder:
    path: Path
    """Somewhere below the sandbox's `scratch_root`. Jobs can read what an earlier launch wrote there."""
    is_writable: bool = False
    """If so, all that it holds counts against the launch's disk."""
    is_root: bool = False
    """It is an unpacked image, and the job's read-only root. Only Linux's full sandbox takes one."""


@dataclass(frozen=True)
class Peers:
    """What an MPI must be able to find out about its place in the network."""

    own_name: str
    addresses: Mapping[str, str]
    """By host name."""
    interface: str


@dataclass(frozen=True)
class Launch:
    scratch: Path
    """The job's working folder, somewhere below the sandbox's `scratch_root`, with its inputs in place.

    The job may see it under another name. The sandbox keeps the job's temporary files beside it, so wipe its parent.
    """
    argv: Sequence[str]
    """`argv[0]` is `./name` for a program in scratch, or the absolute path of a system program.

    It may also be a bare name, which is looked for in the job's PATH.
    """
    environment: Mapping[str, str]
    """The job's own variables. The sandbox adds PATH, HOME, TMPDIR and the like beneath them."""
    stdin: Path | None
    stdout: Path
    stderr: Path
    """Outside scratch. The same path as `stdout` when the two streams share one file."""
    cpus: int
    memory_mib: int
    disk_kib: int = 1 << 20
    """For scratch, temporary files and the two streams together, inputs included."""
    processes: int = 1000
    """Threads count too."""
    grants: Grants = field(default_factory=Grants)
    """No more than `Sandbox.enforceable` allows."""
    folder: str = ""
    """A working folder within the grants, in place of scratch. Only Linux's sandbox takes one."""
    files: FileSource | None = None
    """Asked before each call that names a file. Only Linux's sandbox takes one."""
    software: SoftwareFolder | None = None
    errand: str = ""
    """A module of ours that does the work in place of a program: see `launcher.main`. Only on Linux."""
    peers: Peers | None = None
    """Only Linux's full sandbox takes them, for a job with the network and no image."""

    @property
    def temporary(self) -> Path:
        """The job's own /tmp, on Linux."""
        return self.scratch.with_name(f"{self.scratch.name}.tmp")


@dataclass(frozen=True)
class Usage:
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    peak_memory_kib: int = 0
    peak_disk_kib: int = 0


class Excess(NamedTuple):
    """Why the sandbox stopped a job. Sizes are in KiB. For `room`, the disk was nearly full: no fault of the job's."""

    resource: Literal["memory", "disk", "processes", "room"]
    used: int
    allowed: int


@dataclass(frozen=True)
class Exit:
    """Exactly one of `code` and `signal` is set."""

    code: int | None
    signal: int | None
    usage: Usage
    excess: Excess | None = None


class NoRoom(Exception):
    def __init__(self, excess: Excess) -> None:
        super().__init__(excess)
        self.excess = excess


class CannotExecute(OSError):
    """The job's own program cannot start, and would not on any like machine."""


class SandboxFailure(Exception):
    """This machine could not confine the job. The job is not to blame."""


class ConfinedJob(Protocol):
    """A job's whole process tree. No method but `wait` blocks, and all are safe once the job has gone."""

    def freeze(self) -> int:
        """Stop every process, and return how many there are."""

    def thaw(self) -> None: ...

    def soft_kill(self, signal: int) -> None:
        """Thaw the tree, and ask the job to stop."""

    def kill(self) -> None: ...

    def usage(self) -> Usage:
        """So far, processes that have ended included. CPU time never goes down."""

    def resident_kib(self) -> int:
        """The memory that it held when last looked at, frozen or not."""

    async def wait(self) -> Exit:
        """The first process's true fate, once no process of the job is left."""


class Sandbox(Protocol):
    @property
    def level(self) -> Level: ...

    @property
    def advice(self) -> str:
        """Why the level is not `full` and how to get that, for the owner. Empty at `full`."""

    @property
    def scratch_root(self) -> Path: ...

    def enforceable(self, grants: Grants) -> tuple[Grants, str]:
        """Those that can be given safely here, and for the owner why any others cannot. May look at the disk."""

    def software_as_seen(self, path: Path) -> str:
        """Where jobs find the `SoftwareFolder` at this path, unless it is their root."""

    def expect_job(self) -> None:
        """A hint that `start` may soon be called. It does not fail."""

    async def start(self, launch: Launch) -> ConfinedJob:
        """Start the job at idle priority. Raises `CannotExecute` or `SandboxFailure`."""

    def close(self) -> None:
        """Release whatever the sandbox holds, once its jobs have gone."""
