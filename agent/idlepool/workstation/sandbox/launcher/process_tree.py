"""Finds a job's processes in /proc by descent. An orphan stays in the tree because the supervisor adopts it."""

import os
from contextlib import suppress

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_MOST_SWEEPS = 8


class Process:
    """One reading of /proc/PID/stat."""

    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()  # The name, in brackets, is the job's to choose.
        self.pid = pid
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.user, self.system, self.reaped_user, self.reaped_system = (
            int(ticks) / _TICKS_PER_SECOND for ticks in fields[11:15]
        )
        self.has_ended = fields[0] in b"ZX" and int(fields[17]) <= 1  # Threads can outlive the main one.
        self.born = int(fields[19])
        self.resident_kib = int(fields[21]) * _PAGE_KIB

    @classmethod
    def read(cls, pid: int) -> "Process | None":
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
                process = cls(pid, stat.read(2048))
        except OSError:
            return None
        return process if process.session >= 0 else None  # A process that is being reaped shows -1.


class ProcessTree:
    """`supervisor` leads a session of our own processes. Its descendants in any other session are the job."""

    def __init__(self, supervisor: int, *other_roots: int) -> None:
        self._supervisor = supervisor
        self._members = {root.pid: root for root in map(Process.read, (supervisor, *other_roots)) if root}
        # By inode, which /proc lists for free and renews when a pid is reused. So a scan reads no stranger twice.
        self._strangers: dict[int, int] = {}

    def scan(self) -> list[Process]:
        """The job's processes that have not ended."""
        with os.scandir("/proc") as entries:
            listed = {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
        self._strangers = dict(self._strangers.items() & listed.items())
        # Parents come first, so a child that is reaped during the scan is not counted twice.
        self._members = {
            pid: now for pid, before in self._members.items() if (now := Process.read(pid)) and now.born == before.born
        }
        unknown = filter(None, map(Process.read, listed.keys() - self._strangers.keys() - self._members.keys()))
        for process in sorted(unknown, key=lambda process: (process.born, process.pid)):
            if process.parent in self._members:
                self._members[process.pid] = process
            elif process.parent == 0 or process.parent in self._strangers:
                self._strangers[process.pid] = listed[process.pid]
        return [process for process in self._job() if not process.has_ended]

    def cpu_seconds(self) -> tuple[float, float]:
        """User and system time at the last scan, processes that have been reaped included."""
        job, everyone = self._job(), self._members.values()
        return (
            sum(process.user for process in job) + sum(process.reaped_user for process in everyone),
            sum(process.system for process in job) + sum(process.reaped_system for process in everyone),
        )

    def signal(self, number: int) -> int:
        """Signal every process of the job, and return how many there are."""
        reached: set[int] = set()
        for _ in range(_MOST_SWEEPS):
            living = self.scan()
            # A signal to a group also reaches the child of a fork that is under way.
            groups = {-process.group for process in self._job() if process.group > 1}
            targets = (groups | {process.pid for process in living}) - reached
            if not targets:
                break
            for target in sorted(targets):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, number)
            reached |= targets
        return len(living)

    def _job(self) -> list[Process]:
        return [process for process in self._members.values() if process.session != self._supervisor]
