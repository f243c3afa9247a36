"""Measures a job against its allowances. Every method may block, and runs in one of the job's own threads."""

import shutil
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import pywintypes
import win32file

from idlepool.protocol.files import is_link
from idlepool.workstation.disk_reserve import MOST_RESERVE_KIB, reserve_kib
from idlepool.workstation.sandbox.interface import Excess, Launch
from idlepool.workstation.windows.sandbox.job_object import JobObject
from idlepool.workstation.windows.sandbox.leftovers import walk

_FIRST_ROUND_SECONDS, _ROUND_SECONDS = 0.1, 1.0
_REST_FOR_EACH_SECOND_OF_WORK, _LONGEST_REST_SECONDS = 100, 30
_LAST_LOOK_SECONDS = 0.05
_LEAST_KIB_A_FILE, _TRIFLE_KIB = 4, 1024
_UNTOUCHED_KIB = 256 << 10


def committed_limit_kib(launch: Launch) -> int:
    """Programs commit more than they touch, so the kernel's limit, which is on that, lies above the allowance."""
    return (launch.memory_mib << 10) * 3 // 2 + _UNTOUCHED_KIB


class Patrol:
    def __init__(self, launch: Launch, tree: JobObject, folders: Sequence[Path]) -> None:
        self.memory_kib = self.peak_memory_kib = self.peak_disk_kib = 0
        self._launch, self._tree = launch, tree
        self._own = list(dict.fromkeys((launch.stdout, launch.stderr, *folders)))
        self._own += [launch.stdin] if launch.stdin and not launch.stdin.is_relative_to(launch.scratch) else []
        self._began = time.monotonic()

    @property
    def round_seconds(self) -> float:
        """Shorter at first, when most jobs take what they need."""
        return min(_FIRST_ROUND_SECONDS + (time.monotonic() - self._began) / 10, _ROUND_SECONDS)

    def look_at_processes(self) -> Excess | None:
        self._tree.lower_priorities()
        self.memory_kib = self._tree.resident_kib()
        self.peak_memory_kib = max(self.memory_kib, self.peak_memory_kib)
        if self.memory_kib > self._launch.memory_mib << 10:
            return Excess("memory", self.memory_kib, self._launch.memory_mib << 10)
        threads = self._tree.threads()
        return Excess("processes", threads, self._launch.processes) if threads > self._launch.processes else None

    def excess_in(self, news: str | None) -> Excess | None:
        """The kernel has refused the job something."""
        if news == "memory":
            return Excess("memory", committed_limit_kib(self._launch), self._launch.memory_mib << 10)
        return Excess("processes", self._launch.processes + 1, self._launch.processes) if news == "processes" else None

    def watch_disk(self, over: threading.Event) -> Excess | None:
        """Files are counted seldom, unless the disk's free space shows that the job may have crossed a limit."""
        due, used, spare_then, allowed = 0.0, 0, 0, self._launch.disk_kib
        when_low: tuple[int, int] | None = None
        while not over.wait(self.round_seconds):
            began, spare = time.monotonic(), self._spare_kib()
            if began >= due or spare_then - spare > (allowed - used if spare >= 0 else _TRIFLE_KIB):
                used, spare_then = self._count(over, deadline=float("inf")), spare
                due = began + min((time.monotonic() - began) * _REST_FOR_EACH_SECOND_OF_WORK, _LONGEST_REST_SECONDS)
            if used > allowed:
                return Excess("disk", used, allowed)
            written = self._tree.written_kib() if self._launch.grants.writable else used
            when_low = (when_low or (spare, written)) if spare < 0 else None
            if when_low and (taken := min(when_low[0] - spare, written - when_low[1])) > _TRIFLE_KIB:
                return Excess("room", used, max(used - taken, 0))
        return None

    def last_look(self) -> None:
        self._count(threading.Event(), deadline=time.monotonic() + _LAST_LOOK_SECONDS)

    def _count(self, over: threading.Event, deadline: float) -> int:
        total, seen = 0, set()
        for path in self._own:
            with suppress(OSError):  # The job may move a folder from under the walk. What was found still counts.
                for name, details in walk(path):
                    if details.st_nlink < 2 or details.st_ino not in seen:
                        size = 0 if is_link(details) else details.st_size + _side_streams_size(name)
                        total += max(size >> 10, _LEAST_KIB_A_FILE)
                    if details.st_nlink > 1:
                        seen.add(details.st_ino)
                    if over.is_set() or time.monotonic() > deadline:
                        break
        self.peak_disk_kib = max(total, self.peak_disk_kib)
        return total

    def _spare_kib(self) -> int:
        """On the fullest disk that the job writes to, above the reserve that is left to the owner."""
        spare = []
        for folder in (str(self._launch.scratch), *self._launch.grants.writable):
            with suppress(OSError):
                disk = shutil.disk_usage(folder)
                spare.append((disk.free >> 10) - reserve_kib(disk.total))
        return min(spare, default=MOST_RESERVE_KIB)


def _side_streams_size(name: str) -> int:
    """NTFS lets a file carry further contents that its size leaves out."""
    with suppress(pywintypes.error):
        streams: Any = win32file.FindStreams(name)
        return sum(size for size, stream in streams if stream != "::$DATA")
    return 0
