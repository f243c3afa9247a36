"""One job from its start until its last process has gone, at any level."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP

from idlepool.workstation.sandbox.cgroups import Cgroup
from idlepool.workstation.sandbox.enclosure import Enclosure
from idlepool.workstation.sandbox.interface import Exit, Usage
from idlepool.workstation.sandbox.launcher.process_tree import Process, ProcessTree

_PATROL_SECONDS = 0.5
_ALERT_PATROL_SECONDS = 0.11  # Just over the kernel's ration of one autogroup change in 0.1 s.
_MOST_WAKINGS = 4


class Job:
    def __init__(self, enclosure: Enclosure, first: int, tree: ProcessTree, cgroup: Cgroup | None) -> None:
        self._enclosure = enclosure
        self._first = first
        self._tree = tree
        self._cgroup = cgroup
        self._usage = Usage()
        self._over = False
        self._stopped_by_signal = False
        self._wakings = 0
        self._user_seconds_when_stopped = 0.0
        self._loop = asyncio.get_running_loop()
        self._next_patrol = self._loop.call_later(0, self._patrol)
        self.ending = asyncio.create_task(self._see_out())

    def freeze(self) -> int:
        if self._over:
            return 0
        if self._cgroup:
            self._cgroup.set_frozen(True)
            return self._cgroup.count()
        count = self._tree.signal(SIGSTOP)
        if not self._stopped_by_signal:
            self._stopped_by_signal, self._wakings = True, 0
            self._user_seconds_when_stopped = self._tree.cpu_seconds()[0]
            self._patrol_in(_ALERT_PATROL_SECONDS)
        return count

    def thaw(self) -> None:
        if self._over:
            return
        if self._cgroup:
            self._cgroup.set_frozen(False)
        elif self._stopped_by_signal:
            self._stopped_by_signal = False
            self._tree.signal(SIGCONT)

    def soft_kill(self, signal: int) -> None:
        self.thaw()
        if not self._over and any(process.pid == self._first for process in self._tree.scan()):
            with suppress(ProcessLookupError):
                os.kill(self._first, signal)

    def kill(self) -> None:
        if not self._over:
            self._measure()  # The kernel keeps no account of processes that die with their namespace.
            self._enclosure.kill()
            if self._cgroup:
                self._cgroup.kill()

    def usage(self) -> Usage:
        if not self._over:
            self._measure()
        return self._usage

    def resident_kib(self) -> int:
        return sum(process.resident_kib for process in self._tree.scan())

    async def wait(self) -> Exit:
        return await asyncio.shield(self.ending)

    async def _see_out(self) -> Exit:
        try:
            await self._enclosure.first_process_ended()
        finally:  # Also when the loop shuts down.
            self._next_patrol.cancel()
            self.kill()
            status, reaped = await self._enclosure.finish()
            while self._tree.signal(SIGKILL):  # Finds any only if the job has killed its keeper.
                await asyncio.sleep(0.01)
            self._note(reaped)
            self._measure()
            self._over = True
            if self._cgroup:
                self._cgroup.remove()
        code = os.waitstatus_to_exitcode(status)
        return Exit(code, None, self._usage) if code >= 0 else Exit(None, -code, self._usage)

    def _measure(self) -> list[Process]:
        processes = self._tree.scan()
        user, system = (self._cgroup or self._tree).cpu_seconds()
        self._note(Usage(user, system, sum(process.resident_kib for process in processes)))
        return processes

    def _note(self, seen: Usage) -> None:
        self._usage = Usage(
            max(seen.user_seconds, self._usage.user_seconds),
            max(seen.system_seconds, self._usage.system_seconds),
            max(seen.peak_memory_kib, self._usage.peak_memory_kib),
        )

    def _patrol(self) -> None:
        if self._over:
            return
        self._patrol_in(_PATROL_SECONDS)
        if self._stopped_by_signal:
            self._stop_again()
            self._patrol_in(_ALERT_PATROL_SECONDS)
        elif not _lower_autogroups(self._measure()):
            self._patrol_in(_ALERT_PATROL_SECONDS)

    def _patrol_in(self, seconds: float) -> None:
        self._next_patrol.cancel()
        self._next_patrol = self._loop.call_later(seconds, self._patrol)

    def _stop_again(self) -> None:
        """A timer or a sibling can undo SIGSTOP. System time proves nothing: a long call runs to its end."""
        self._tree.signal(SIGSTOP)
        if (user_seconds := self._tree.cpu_seconds()[0]) > self._user_seconds_when_stopped + 0.001:
            self._user_seconds_when_stopped = user_seconds
            self._wakings += 1
            if self._wakings > _MOST_WAKINGS:
                self.kill()


def _lower_autogroups(processes: list[Process]) -> bool:
    """Each `setsid` makes a scheduling group that competes with the owner as an equal, whatever its members' policy.

    Returns False if the kernel asks us to come back later.
    """
    for process in {process.session: process for process in processes}.values():
        autogroup = Path(f"/proc/{process.pid}/autogroup")
        try:
            if not autogroup.read_bytes().endswith(b" 19\n"):
                with autogroup.open("wb", buffering=0) as control:
                    os.write(control.fileno(), b"19")
        except BlockingIOError:
            return False
        except OSError:
            continue  # The process has gone, or this kernel has no autogroups.
    return True
