"""The memory that only a job's end would free. Each page counts once, and pages of files on disk do not count."""

import os
import re
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox.launcher.process_tree import Process

_FIGURE = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)
_SHARED_MAPPING = re.compile(rb"^\S+ ...s \S+ (\w+):(\w+) (\d+) +(.*)\n(?:.*\n)*?Pss: +(\d+)", re.MULTILINE)
_SEGMENT_RSS, _SEGMENT_SWAP = 14, 15


class MemoryUse:
    def __init__(self, shared_memory: Path | None, segments: int | None) -> None:
        self._shared_memory = shared_memory
        self._segments = segments
        self._lock = threading.Lock()
        self.nameless: dict[tuple[int, int], int] = {}
        """KiB by device and inode, of the deleted files on disk that the job held open at the last measure."""

    def measure(self, processes: list[Process]) -> int:
        """In KiB. Slow for a large job."""
        in_memory, self.nameless = _nameless_files(processes)
        device, total = self._in_shared_memory()
        total += sum(in_memory.values()) + self._in_segments()
        for process in processes:
            try:
                figures = {name: int(kib) for name, kib in _FIGURE.findall(_read(process, "smaps_rollup"))}
                total += figures.get(b"Pss_Anon", figures.get(b"Pss", 0)) + figures.get(b"SwapPss", 0)
                if shared := figures.get(b"Pss_Shmem", 0):
                    total += max(0, shared - self._counted_already(process, device, in_memory))
            except PermissionError:
                total += process.resident_kib
            except OSError:
                continue  # It has gone.
        return total

    def forget_segments(self) -> None:
        """Call it before their descriptor is closed: a measure may still be under way."""
        with self._lock:
            self._segments = None

    def _in_shared_memory(self) -> tuple[int | None, int]:
        if self._shared_memory:
            with suppress(OSError):
                space = os.statvfs(self._shared_memory)
                for_inodes = space.f_files - space.f_ffree  # About 1 KiB each.
                contents = (space.f_blocks - space.f_bfree) * space.f_frsize >> 10
                return self._shared_memory.stat().st_dev, contents + for_inodes
        return None, 0

    def _in_segments(self) -> int:
        """System V shared memory, which outlasts the processes that fill it."""
        with self._lock:
            if self._segments is None:
                return 0
            with open(self._segments, "rb", closefd=False) as table:
                table.seek(0)
                rows = [line.split() for line in table.readlines()[1:]]
        return sum(int(row[_SEGMENT_RSS]) + int(row[_SEGMENT_SWAP]) for row in rows) >> 10

    def _counted_already(self, process: Process, shared_memory: int | None, files: dict[tuple[int, int], int]) -> int:
        counted = 0
        for major, minor, inode, name, kib in _SHARED_MAPPING.findall(_read(process, "smaps")):
            device = os.makedev(int(major, 16), int(minor, 16))
            is_segment = self._segments is not None and name.startswith(b"/SYSV")
            if is_segment or device == shared_memory or (device, int(inode)) in files:
                counted += int(kib)
        return counted


def _nameless_files(processes: list[Process]) -> tuple[dict[tuple[int, int], int], dict[tuple[int, int], int]]:
    """Those in memory, and the rest."""
    in_memory: dict[tuple[int, int], int] = {}
    deleted: dict[tuple[int, int], int] = {}
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    # The link first: unlike `stat`, it never waits for a file server.
                    if (name := os.readlink(descriptor)).endswith(" (deleted)"):
                        file = descriptor.stat()
                        if stat.S_ISREG(file.st_mode) and not file.st_nlink:
                            kind = in_memory if name.startswith("/memfd:") else deleted
                            kind[file.st_dev, file.st_ino] = file.st_blocks // 2
    return in_memory, deleted


def _read(process: Process, name: str) -> bytes:
    return Path(f"/proc/{process.pid}/{name}").read_bytes()
