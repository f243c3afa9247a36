"""The disk space that a job takes, and whether the disks that it writes to have room left."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.disk_reserve import MOST_RESERVE_KIB, reserve_kib
from idlepool.workstation.sandbox.interface import Launch
from idlepool.workstation.sandbox.launcher.process_tree import Process
from idlepool.workstation.sandbox.leftovers import walk

_LEAST_KIB_A_FILE = 4  # Even an empty file uses up an inode.
_LARGE_KIB = 1024
_SLICE_SECONDS = 0.02


class DiskUse:
    """Every method may wait for the disk."""

    def __init__(self, launch: Launch, temporary: Path) -> None:
        self._own = list(dict.fromkeys((launch.stdout, launch.stderr, launch.scratch, temporary)))
        self._own += [launch.stdin] if launch.stdin and not launch.stdin.is_relative_to(launch.scratch) else []
        self._own += [launch.software.path] if launch.software and launch.software.is_writable else []
        self._folder = launch.scratch.parent
        self._granted = tuple(map(Path, launch.grants.writable))

    def count(self, nameless: dict[tuple[int, int], int]) -> Iterator[int]:
        """Yields the KiB found so far, a slice of time apart, and last the total."""
        total, pause_at = 0, time.monotonic() + _SLICE_SECONDS
        seen = set()  # Those that could be met twice, by a link or by a move, and would matter.
        for file in self._files():
            kib = max(file.st_blocks // 2, _LEAST_KIB_A_FILE)
            total += 0 if file.st_ino in seen else kib
            if kib >= _LARGE_KIB or (file.st_nlink > 1 and not stat.S_ISDIR(file.st_mode)):
                seen.add(file.st_ino)
            if time.monotonic() > pause_at:
                yield total
                pause_at = time.monotonic() + _SLICE_SECONDS
        with suppress(OSError):
            own = self._folder.stat().st_dev
            total += sum(kib for (device, inode), kib in nameless.items() if device == own and inode not in seen)
        yield total

    def spare_kib(self) -> int:
        """On the fullest disk that the job writes to, above the reserve that is left to the owner."""
        return min(map(_spare_kib, (self._folder, *self._granted)))

    def growth(self, pid: int, descriptor: int, offset: int, length: int) -> tuple[int, bool]:
        """The KiB that allocating so many bytes of an open file would add, and whether they count as the job's."""
        link = Path(f"/proc/{pid}/fd/{descriptor}")
        try:
            file, is_granted = link.stat(), any(map(link.readlink().is_relative_to, self._granted))
            if not is_granted and file.st_dev != self._folder.stat().st_dev:
                return 0, False
        except OSError:
            return 0, False
        beyond_what_it_has = ((offset + length) >> 10) - file.st_blocks // 2
        return min(max(beyond_what_it_has, 0), length >> 10), not is_granted

    def _files(self) -> Iterator[os.stat_result]:
        for path in self._own:
            # The job may move a folder from under the walk. What was found still counts.
            with suppress(OSError), closing(walk(path, unlock=stat.S_IRUSR | stat.S_IXUSR)) as entries:
                for folder, name, _ in entries:
                    with suppress(FileNotFoundError):
                        yield os.lstat(name, dir_fd=folder)


def written_kib(processes: list[Process]) -> int:
    """To any disk, by these processes and those that they have reaped."""
    total = 0
    for process in processes:
        with suppress(OSError):
            total += int(Path(f"/proc/{process.pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])
    return total >> 10


def _spare_kib(folder: Path) -> int:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return MOST_RESERVE_KIB  # A folder that has gone cannot be filled.
    reserve = reserve_kib(disk.f_blocks * disk.f_frsize)
    return (disk.f_bavail * disk.f_frsize >> 10) - reserve if disk.f_blocks else MOST_RESERVE_KIB
