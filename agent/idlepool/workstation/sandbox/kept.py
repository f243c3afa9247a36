"""The levels that have no namespaces. The launcher stays, as the job's parent and keeper."""

import signal
import sys
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox import seccomp
from idlepool.workstation.sandbox.cpu_clock import CpuClock
from idlepool.workstation.sandbox.enclosure import SYSTEM_PATHS, Space
from idlepool.workstation.sandbox.interface import Usage
from idlepool.workstation.sandbox.launcher.orders import Orders
from idlepool.workstation.sandbox.launcher.process_tree import ProcessTree, all_processes
from idlepool.workstation.sandbox.launching import Launcher

_ALSO_READABLE = ("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/proc/cpuinfo", "/proc/meminfo", "/dev/stdin")
_FOR_CHECKPOINTS = ("/proc/self/fd", "/proc/self/maps", "/proc/self/pagemap")
_WRITABLE_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "stdout", "stderr"))


class Kept:
    """No confinement: the level `none`."""

    is_airtight = False

    def __init__(self) -> None:
        self.shared_memory: Path | None = None
        self._keeper: Launcher | None = None
        self._outcome = int(signal.SIGKILL), Usage()  # The first process's fate if its keeper is killed.

    def as_seen_by_job(self, space: Space) -> Space:
        return space

    async def start(self, orders: Orders, space: Space, clock: CpuClock) -> tuple[int, ProcessTree]:
        older = all_processes()
        self._keeper = Launcher.afresh(orders)
        clock.follow(self._keeper.process.pid)
        await self._keeper.start_job(orders)
        return self._keeper.first, ProcessTree(self._keeper.process.pid, self._keeper.first, older=older)

    async def first_process_ended(self) -> None:
        assert self._keeper
        while (line := await self._keeper.next_line()) is not None:
            match line.split():
                case ["ended", status, user, system, peak_kib]:
                    self._outcome = int(status), Usage(float(user), float(system), int(peak_kib))

    def kill(self) -> None:
        if self._keeper:
            self._keeper.hang_up()
            self._keeper.process.send_signal(signal.SIGCONT)

    async def finish(self) -> tuple[int, Usage]:
        if self._keeper:
            await self._keeper.finish()
        return self._outcome


class Landlocked(Kept):
    """The reduced sandbox."""

    def __init__(self, landlock_version: int, seccomp_filter: bytes) -> None:
        super().__init__()
        self._landlock_version = landlock_version
        self._seccomp_filter = seccomp_filter

    async def start(self, orders: Orders, space: Space, clock: CpuClock) -> tuple[int, ProcessTree]:
        writable = [str(space.scratch), str(space.temporary), *_WRITABLE_DEVICES]
        readable = [*SYSTEM_PATHS, *_ALSO_READABLE, *_FOR_CHECKPOINTS]
        if space.software:
            (writable if space.software.is_writable else readable).append(str(space.software.path))
        orders.landlock = self._landlock_version, readable, writable
        orders.seccomp_filter = self._seccomp_filter
        orders.gate = orders.gate or seccomp.gate()
        return await super().start(orders, space, clock)
