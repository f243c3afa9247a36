"""What differs between the levels: the thing that holds one job's processes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from idlepool.workstation.sandbox.interface import Usage
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.launcher.process_tree import ProcessTree

# All that a confined job sees of the machine, read-only. The rest of /etc can hold passwords and people's names.
SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"),
    *("/etc/localtime", "/etc/os-release", "/etc/mime.types", "/etc/protocols", "/etc/services"),
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/crypto-policies"),
    *("/etc/fonts", "/etc/matplotlibrc", "/etc/R"),
    "/sys/devices/system/cpu",
)


@dataclass(frozen=True)
class Space:
    """Where a job may write."""

    scratch: Path
    temporary: Path
    shared_memory_mib: int


class Enclosure(Protocol):
    def as_seen_by_job(self, space: Space) -> Space: ...

    async def start(self, orders: Orders, space: Space) -> tuple[int, ProcessTree]:
        """Returns the first process and the tree. `finish` must follow, whether this works or not."""

    async def first_process_ended(self) -> None: ...

    def kill(self) -> None: ...

    async def finish(self) -> tuple[int, Usage]:
        """Kill and reap whatever is left. Returns the first process's wait status, and the usage seen in reaping."""
