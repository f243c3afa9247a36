"""Which programs the owner is running, jobs left out."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from ctypes import wintypes
from typing import NamedTuple

assert sys.platform == "win32"

import psutil
import pywintypes
import win32api
import win32con
import win32job

from idlepool.workstation.presence.programs import plain_name

_SNAPSHOT_OF_PROCESSES = 2
_IDLE_BASE_PRIORITY = 4
_ANY_JOB = 0

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateToolhelp32Snapshot.restype = ctypes.c_ssize_t


class _Entry(ctypes.Structure):
    """PROCESSENTRY32W."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("usage", wintypes.DWORD),
        ("pid", wintypes.DWORD),
        ("heap", ctypes.c_size_t),
        ("module", wintypes.DWORD),
        ("threads", wintypes.DWORD),
        ("parent", wintypes.DWORD),
        ("priority", wintypes.LONG),
        ("flags", wintypes.DWORD),
        ("name", wintypes.WCHAR * wintypes.MAX_PATH),
    )


class _Process(NamedTuple):
    pid: int
    name: str
    priority: int


class Programs:
    """Looks again only when a process has come or gone."""

    def __init__(self) -> None:
        self._asked: tuple[tuple[str, ...], list[int]] = ((), [])
        self._answer = ""

    def running(self, names: tuple[str, ...]) -> str:
        """One of the names as it was given, or nothing."""
        if not names:
            return ""
        if (asked := (names, psutil.pids())) != self._asked:
            wanted = {plain_name(name): name for name in names if plain_name(name)}
            found = (wanted[each.name] for each in _processes() if each.name in wanted and not _is_a_job(each))
            self._asked, self._answer = asked, next(found, "")
        return self._answer


def _processes() -> Iterator[_Process]:
    """One snapshot names every account's processes, and opens none."""
    snapshot = _kernel.CreateToolhelp32Snapshot(_SNAPSHOT_OF_PROCESSES, 0)
    if snapshot == -1:
        raise ctypes.WinError(ctypes.get_last_error())
    entry, step = _Entry(size=ctypes.sizeof(_Entry)), _kernel.Process32FirstW
    try:
        while step(wintypes.HANDLE(snapshot), ctypes.byref(entry)):
            yield _Process(entry.pid, plain_name(entry.name), entry.priority)
            step = _kernel.Process32NextW
    finally:
        _kernel.CloseHandle(wintypes.HANDLE(snapshot))


def _is_a_job(process: _Process) -> bool:
    """A job's process can outlive its parent, but not leave its job object or its idle priority."""
    if process.priority == _IDLE_BASE_PRIORITY:
        try:
            opened = win32api.OpenProcess(win32con.PROCESS_QUERY_LIMITED_INFORMATION, False, process.pid)
            if win32job.IsProcessInJob(opened, _ANY_JOB):
                return True
        except pywintypes.error:
            return True  # The service's jobs are another account's.
    with suppress(psutil.Error):
        return any(parent.pid == os.getpid() for parent in psutil.Process(process.pid).parents())
    return False
