"""Measures a job against its allowances. Each look may block, so it is made in a thread."""

import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

assert sys.platform != "win32"  # Before the imports that have the same guard.

import psutil

from idlepool.workstation.disk_reserve import reserve_kib
from idlepool.workstation.macos.native import kernel
from idlepool.workstation.macos.native.kernel import Meter
from idlepool.workstation.macos.sandbox.leftovers import walk
from idlepool.workstation.sandbox.interface import Excess, Launch, Usage

_LEAST_KIB_A_FILE = 4
_TRIFLE_KIB = 1024


class Patrol:
    def __init__(self, launch: Launch, temporary: Path) -> None:
        self.memory_kib = 0
        self._launch = launch
        self._own = {launch.scratch, temporary, launch.stdout, launch.stderr}
        if launch.software and launch.software.is_writable:
            self._own.add(launch.software.path)
        self._last: dict[psutil.Process, Meter] = {}
        self._gone_user = self._gone_system = self._user = self._system = 0.0
        self._peak_memory_kib = self._peak_disk_kib = self._disk_kib = self._written_kib = 0
        self._when_low: tuple[int, int] | None = None

    @property
    def usage(self) -> Usage:
        return Usage(self._user, self._system, self._peak_memory_kib, self._peak_disk_kib)

    def used_at_least(self, user: float, system: float) -> None:
        self._user, self._system = max(self._user, user), max(self._system, system)

    def look_at_processes(self, processes: Iterable[psutil.Process]) -> Excess | None:
        meters, threads = {}, 0
        for process in processes:
            if process in self._last:
                meters[process] = self._last[process]
            with suppress(psutil.Error, OSError):
                meters[process] = _meter(process)
                threads += process.num_threads()
        self._account(meters)
        if self.memory_kib > (allowed := self._launch.memory_mib << 10):
            return Excess("memory", self.memory_kib, allowed)
        if threads > self._launch.processes:
            return Excess("processes", threads, self._launch.processes)
        return self._excess_of_room()

    def look_at_disk(self) -> Excess | None:
        kib, linked = 0, set()
        for path in self._own:
            # The job may move a folder from under the walk. What was found still counts.
            with suppress(OSError), closing(walk(path, unlock=stat.S_IRUSR | stat.S_IXUSR)) as entries:
                for _, _, found in entries:
                    kib += 0 if found.st_ino in linked else max(found.st_blocks // 2, _LEAST_KIB_A_FILE)
                    if found.st_nlink > 1:
                        linked.add(found.st_ino)
                    if kib > 2 * self._launch.disk_kib:
                        break
        self._disk_kib, self._peak_disk_kib = kib, max(kib, self._peak_disk_kib)
        return Excess("disk", kib, self._launch.disk_kib) if kib > self._launch.disk_kib else None

    def _account(self, meters: dict[psutil.Process, Meter]) -> None:
        """The dead count as last seen, or as their parents were told. Neither way misses nothing, so take the more."""
        for process in self._last.keys() - meters.keys():
            self._gone_user += self._last[process].user
            self._gone_system += self._last[process].system
        for process, meter in meters.items():
            self._written_kib += meter.written_kib - (self._last[process].written_kib if process in self._last else 0)
        self._last, living = meters, meters.values()
        self.used_at_least(
            sum(each.user for each in living) + max(self._gone_user, sum(each.childrens_user for each in living)),
            sum(each.system for each in living) + max(self._gone_system, sum(each.childrens_system for each in living)),
        )
        self.memory_kib = sum(each.memory_kib for each in living)
        self._peak_memory_kib = max(self._peak_memory_kib, self.memory_kib)

    def _excess_of_room(self) -> Excess | None:
        """A job that writes on into the owner's reserve is stopped, even if it writes to files that it has deleted."""
        if min(map(spare_kib, (self._launch.scratch, *map(Path, self._launch.grants.writable)))) >= 0:
            self._when_low = None
            return None
        written_then, used_then = self._when_low = self._when_low or (self._written_kib, self._disk_kib)
        taken = max(self._written_kib - written_then, self._disk_kib - used_then)
        return Excess("room", used_then + taken, used_then) if taken > _TRIFLE_KIB else None


def spare_kib(folder: Path) -> int:
    """Above the reserve that is left to the owner."""
    try:
        total, _, free = shutil.disk_usage(folder)
    except OSError:
        return 0
    return (free >> 10) - reserve_kib(total)


def _meter(process: psutil.Process) -> Meter:
    if sys.platform == "darwin":
        return kernel.meter(process.pid)
    times, resident, written = process.cpu_times(), process.memory_info().rss, process.io_counters().write_bytes
    return Meter(times.user, times.system, times.children_user, times.children_system, resident >> 10, written >> 10)
