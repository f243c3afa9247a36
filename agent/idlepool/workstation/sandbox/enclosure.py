"""What differs between the levels: the thing that holds one job's processes."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

assert sys.platform == "linux"

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.interface import Peers, SoftwareFolder, Usage
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.launcher.process_tree import ProcessTree

# All that a confined job sees of the machine, read-only. The rest of /etc can hold passwords and people's names.
SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"),
    *("/etc/localtime", "/etc/os-release", "/etc/mime.types", "/etc/protocols", "/etc/services"),
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/crypto-policies"),
    *("/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/ca-certificates/extracted"),
    *("/etc/fonts", "/etc/matplotlibrc", "/etc/R"),
    "/sys/devices/system/cpu",
)


@dataclass(frozen=True)
class Space:
    """Where a job may write, and what else it may reach."""

    scratch: Path
    temporary: Path
    shared_memory_mib: int
    grants: Grants = field(default_factory=Grants)
    software: SoftwareFolder | None = None
    peers: Peers | None = None


class Enclosure(Protocol):
    shared_memory: Path | None
    """The job's own /dev/shm, as the agent reaches it, once the job has started."""
    is_airtight: bool
    """Whether the job can neither leave its cgroup nor outlast `finish`."""

    def as_seen_by_job(self, space: Space) -> Space: ...

    async def start(self, orders: Orders, space: Space, clock: CpuClock) -> tuple[int, ProcessTree]:
        """Returns the first process and the tree. `finish` must follow, whether this works or not."""

    async def first_process_ended(self) -> None: ...

    def kill(self) -> None: ...

    async def finish(self) -> tuple[int, Usage]:
        """Kill and reap whatever is left. Returns the first process's wait status, and the usage seen in reaping."""
