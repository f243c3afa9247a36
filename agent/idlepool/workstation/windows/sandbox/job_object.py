"""The kernel's job object: it holds every process of a job, limits them, and ends them if the agent dies."""

import ctypes
import struct
import sys
import threading
from contextlib import suppress
from ctypes.wintypes import DWORD
from typing import Any, Literal

assert sys.platform == "win32"

import pywintypes
import win32api
import win32con
import win32file
import win32job
import win32process

from idlepool.workstation.windows.sandbox import native

KILLED = 0xE0000009
"""The exit code of a process that the agent ended."""

_TICKS_A_SECOND = 10_000_000
_EVERY_UI_LIMIT = 0xFF
_ACCESS = 0x0800 | win32con.PROCESS_QUERY_INFORMATION | win32con.PROCESS_SET_INFORMATION | win32con.PROCESS_VM_READ
_PROCESS_SNAPSHOT = 2
_MOST_SWEEPS = 20
# Microsoft does not document these three. Each is only tried, and a refusal does no harm.
_IO_PRIORITY, _PAGE_PRIORITY, _FREEZE_INFORMATION = 33, 39, 18
_LIMITS_MET: dict[int, Literal["memory", "processes"]] = {
    win32job.JOB_OBJECT_MSG_JOB_MEMORY_LIMIT: "memory",
    win32job.JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT: "processes",
}
_jobs: Any = win32job  # Its type stubs lack most of what it returns.


def agent_is_in_a_job() -> bool:
    """As it is under a virtual environment's launcher, or the Task Scheduler."""
    return bool(_jobs.IsProcessInJob(win32api.GetCurrentProcess(), None))


class JobObject:
    """Safe to use from several threads, and after `close`."""

    def __init__(self, committed_kib: int, processes: int, *, idle: bool, ui_limits: bool = True) -> None:
        self._handle: Any = _jobs.CreateJobObject(None, "")
        self._port: Any = win32file.CreateIoCompletionPort(win32file.INVALID_HANDLE_VALUE, 0, 0, 1)
        self._most_processes, self._idle = processes, idle
        self._lock = threading.RLock()
        self._suspended: dict[int, Any] = {}  # An open handle keeps a process's number from being used again.
        self._seconds = 0.0, 0.0
        self._cpu_when_frozen: float | None = None
        self._limit(committed_kib)
        self._set(win32job.JobObjectBasicUIRestrictions, {"UIRestrictionsClass": _EVERY_UI_LIMIT * ui_limits})
        port = struct.pack("PP", 0, int(self._port))
        native.check(native.SetJob(int(self), win32job.JobObjectAssociateCompletionPortInformation, port, len(port)))

    def __int__(self) -> int:
        return int(self._handle)

    def pids(self) -> list[int]:
        room = self._most_processes + 64
        answer = (ctypes.c_size_t * (room + 2))()
        with self._lock:
            if self._handle:
                native.QueryJob(int(self), win32job.JobObjectBasicProcessIdList, answer, ctypes.sizeof(answer), None)
        return list(struct.unpack_from(f"{struct.unpack_from('II', answer)[1]}N", answer, 8))

    def freeze(self) -> int:
        """May be repeated. A sweep that finds nobody new shows that nobody is left to start another."""
        with self._lock:
            if self._cpu_when_frozen is None:
                self._freeze_in_kernel(True)
            tried = set(self._suspended)
            for _ in range(_MOST_SWEEPS):
                living = set(self.pids())
                if living <= tried:
                    break
                for pid in living - tried:
                    if (process := self._open(pid)) and native.SuspendProcess(int(process)) == 0:
                        self._suspended[pid] = process
                tried |= living
            if self._cpu_when_frozen is None:
                self._cpu_when_frozen = sum(self.cpu_seconds())
            return len(living)

    def keep_frozen(self) -> float:
        """If it is frozen, catches any latecomer, and returns the CPU seconds that it has used in spite of that."""
        with self._lock:
            if self._cpu_when_frozen is None:
                return 0.0
            self.freeze()
            return sum(self.cpu_seconds()) - self._cpu_when_frozen

    def thaw(self) -> None:
        with self._lock:
            while self._suspended:
                _, process = self._suspended.popitem()
                native.ResumeProcess(int(process))
            if self._cpu_when_frozen is not None:
                self._freeze_in_kernel(False)
            self._cpu_when_frozen = None

    def kill(self) -> None:
        with self._lock:
            if self._handle:
                native.TerminateJob(int(self), KILLED)

    def cpu_seconds(self) -> tuple[float, float]:
        """User and system, processes that have ended included."""
        with self._lock:
            if self._handle:
                spent = _jobs.QueryInformationJobObject(self._handle, win32job.JobObjectBasicAccountingInformation)
                self._seconds = spent["TotalUserTime"] / _TICKS_A_SECOND, spent["TotalKernelTime"] / _TICKS_A_SECOND
            return self._seconds

    def written_kib(self) -> int:
        kind = win32job.JobObjectBasicAndIoAccountingInformation
        with suppress(pywintypes.error), self._lock:
            if self._handle:
                return int(_jobs.QueryInformationJobObject(self._handle, kind)["IoInfo"]["WriteTransferCount"]) >> 10
        return 0

    def resident_kib(self) -> int:
        """Libraries are shared, so no process counts for more than it has committed for itself."""
        total = 0
        for process in filter(None, map(self._open, self.pids())):
            with suppress(pywintypes.error):
                memory: Any = win32process.GetProcessMemoryInfo(process)
                total += min(memory["WorkingSetSize"], memory["PagefileUsage"])
        return total >> 10

    def threads(self) -> int:
        pids, total = set(self.pids()), 0
        snapshot = native.CreateSnapshot(_PROCESS_SNAPSHOT, 0)
        entry = native.ProcessEntry(size=ctypes.sizeof(native.ProcessEntry))
        more = native.FirstProcess(snapshot, ctypes.byref(entry))
        while more:
            total += entry.threads if entry.pid in pids else 0
            more = native.NextProcess(snapshot, ctypes.byref(entry))
        native.CloseHandle(snapshot)
        return total

    def lower_priorities(self) -> None:
        """Children inherit them, but a process may raise its own again."""
        for process in filter(None, map(self._open, self.pids() if self._idle else ())):
            with suppress(pywintypes.error):
                win32process.SetPriorityClass(process, win32process.IDLE_PRIORITY_CLASS)
            for kind, lowest in ((_IO_PRIORITY, 0), (_PAGE_PRIORITY, 1)):
                native.SetProcessInformation(int(process), kind, ctypes.byref(DWORD(lowest)), ctypes.sizeof(DWORD))

    def next_news(self, seconds: float) -> Literal["memory", "processes", "other"] | None:
        """Waits until a process starts, ends or meets a limit."""
        message, key, pid = DWORD(), ctypes.c_size_t(), ctypes.c_size_t()
        came = native.NextCompletion(int(self._port), *map(ctypes.byref, (message, key, pid)), int(seconds * 1000))
        return _LIMITS_MET.get(message.value, "other") if came else None

    def close(self) -> None:
        with self._lock:
            self.cpu_seconds()
            self._suspended.clear()
            self._handle = None

    def _limit(self, committed_kib: int) -> None:
        kind = win32job.JobObjectExtendedLimitInformation
        limits = _jobs.QueryInformationJobObject(self._handle, kind)
        limits["JobMemoryLimit"] = committed_kib << 10
        basic = limits["BasicLimitInformation"]
        basic["ActiveProcessLimit"] = self._most_processes
        basic["LimitFlags"] = (
            win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
            | win32job.JOB_OBJECT_LIMIT_JOB_MEMORY
            | win32job.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
        )
        self._set(kind, limits)
        if self._idle:
            basic["PriorityClass"] = win32process.IDLE_PRIORITY_CLASS
            basic["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_PRIORITY_CLASS
            with suppress(pywintypes.error):  # It may want a privilege. Then `lower_priorities` has to do.
                self._set(kind, limits)

    def _set(self, kind: int, information: object) -> None:
        _jobs.SetInformationJobObject(self._handle, kind, information)

    def _open(self, pid: int) -> Any:
        """None if it has gone, even if another program now has its number."""
        with suppress(pywintypes.error), self._lock:
            process = win32api.OpenProcess(_ACCESS, False, pid)
            if self._handle and _jobs.IsProcessInJob(process, self._handle):
                return process
        return None

    def _freeze_in_kernel(self, frozen: bool) -> None:
        """Stops all at once, and no process can undo it for another, as it can a suspension."""
        order = struct.pack("I?11x", 1, frozen)
        if self._handle:
            native.SetJobInformation(int(self), _FREEZE_INFORMATION, order, len(order))
