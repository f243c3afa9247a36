"""Finds a job's processes in /proc by descent. An orphan stays in the tree because the supervisor adopts it."""

import os
import sys
from contextlib import suppress

assert sys.platform == "linux"

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_ROOM_FOR_NEWCOMERS = 16
_MOST_SWEEPS = 8
_SIGCHLD_BIT = 1 << 16


class Process:
    """One reading of /proc/PID/stat."""

    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()  # The name, in brackets, is the job's to choose.
        self.pid = pid
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.user, self.system, self.reaped_user, self.reaped_system = (
            int(ticks) / _TICKS_PER_SECOND for ticks in fields[11:15]
        )
        self.threads = int(fields[17])
        self.has_ended = fields[0] in b"ZX" and self.threads <= 1  # Threads can outlive the main one.
        self.born = int(fields[19])
        self.resident_kib = int(fields[21]) * _PAGE_KIB
        self.ignores_children = bool(int(fields[30]) & _SIGCHLD_BIT)  # Then the kernel discards their time.

    @classmethod
    def read(cls, pid: int) -> "Process | None":
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
                process = cls(pid, stat.read(2048))
        except OSError:
            return None
        return process if process.session >= 0 else None  # A process that is being reaped shows -1.


def all_processes() -> dict[int, int]:
    """Each pid with its inode, which /proc lists for free and renews when the pid is reused."""
    with os.scandir("/proc") as entries:
        return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}


class ProcessTree:
    """`supervisor` leads a session of our own processes. Its descendants in any other session are the job.

    Threads may scan at once: each scan works on copies, and publishes its result in one step.
    """

    def __init__(self, supervisor: int, *other_roots: int, older: dict[int, int] | None = None) -> None:
        """`older` is `all_processes()` from before the roots began. None of those can be the job's."""
        self._supervisor = supervisor
        members = {root.pid: root for root in map(Process.read, (supervisor, *other_roots)) if root}
        self._seen = members, 0.0, 0.0  # With the user and system time of processes that nobody reaped.
        self._strangers = older or {}  # So a scan reads none of them twice.

    def scan(self, most_reads: int | None = None) -> list[Process]:
        """The job's processes that have not ended. If that would take more than `most_reads`, as at the last scan."""
        known, lost_user, lost_system = self._seen
        if most_reads is not None and len(known) > most_reads:
            return self.living()
        listed = all_processes()
        strangers = dict(self._strangers.items() & listed.items())
        # Other programs' newcomers are read only once, and must not hide the job's own from a freeze.
        if most_reads is not None and len(listed) - len(strangers) > most_reads * _ROOM_FOR_NEWCOMERS:
            return self.living()
        members = {}
        # Parents come first, so a child that is reaped during the scan is not counted twice.
        for pid, before in known.items():
            if (now := Process.read(pid)) and now.born == before.born:
                members[pid] = now
            elif before.parent in known and known[before.parent].ignores_children:
                lost_user += before.user + before.reaped_user
                lost_system += before.system + before.reaped_system
        unknown = filter(None, map(Process.read, listed.keys() - strangers.keys() - members.keys()))
        for process in sorted(unknown, key=lambda process: (process.born, process.pid)):
            if process.parent in members:
                members[process.pid] = process
            elif process.parent == 0 or process.parent in strangers:
                strangers[process.pid] = listed[process.pid]
        self._seen, self._strangers = (members, lost_user, lost_system), strangers
        return self.living()

    def living(self) -> list[Process]:
        return [process for process in self._job() if not process.has_ended]

    def tasks(self) -> int:
        """Threads at the last scan. A process that awaits reaping still holds one."""
        return sum(process.threads for process in self._job())

    def cpu_seconds(self) -> tuple[float, float]:
        """User and system time at the last scan, processes that have been reaped included."""
        members, user, system = self._seen
        for process in members.values():
            is_job = process.session != self._supervisor
            user += process.reaped_user + is_job * process.user
            system += process.reaped_system + is_job * process.system
        return user, system

    def signal_groups(self, number: int) -> None:
        """Signal the groups of the last scan. That also reaches the children that they have forked since."""
        for group in {process.group for process in self._job() if process.group > 1}:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def signal(self, number: int, most_reads: int | None = None) -> int:
        """Signal every process of the job, and return how many there are."""
        reached: set[tuple[int, int]] = set()
        for _ in range(_MOST_SWEEPS):
            found = {(process.pid, process.group) for process in self.scan(most_reads)}
            if found <= reached:
                break
            self.signal_groups(number)
            reached |= found
        return len(found)

    def _job(self) -> list[Process]:
        return [process for process in self._seen[0].values() if process.session != self._supervisor]
