"""Keeps a job's sessions at idle priority while it lives, and lifts it out of idleness to die.

Each `setsid` makes an autogroup, which competes with the owner as an equal whatever its members' policy. The kernel
lets ordinary accounts change one autogroup in 0.1 s, on the whole machine.
"""

import asyncio
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox.launcher.process_tree import Process

RATION_SECONDS = 0.11
_LARGE_KIB = 16 << 10
_SYS_PROCESS_MRELEASE = 448
_LONGEST_WAIT_SECONDS = 2
_libc = ctypes.CDLL(None)  # Unlike the launcher's, it lets other threads run during a call.
_last_change = 0.0


def set_autogroups(processes: list[Process], nice: int) -> bool:
    """The largest process's first. Returns False if the kernel asks us to come back later."""
    largest_first = sorted(processes, key=lambda process: -process.resident_kib)
    return all(_set_autogroup(process.pid, nice) for process in {each.session: each for each in largest_first}.values())


def lower_first_session(pid: int) -> None:
    """A launcher that follows another closely is refused this, and a short job is over before the patrol comes."""
    if os.geteuid() == 0:  # Anyone else would be refused too.
        _set_autogroup(pid, 19)


async def admit_session(pid: int, let_through: Callable[[], None]) -> None:
    """Hold back a `setsid` until the kernel will let us lower its autogroup, and then do so at once."""
    before = _autogroup(pid)
    if before and os.geteuid() != 0:
        while (wait := _last_change + RATION_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(wait)
    process = Process.read(pid)
    let_through()
    if not before or not process or process.group == pid:  # The call fails for the leader of a group.
        return
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        if _autogroup(pid).split()[:1] != before.split()[:1] and _set_autogroup(pid, 19):
            return
        await asyncio.sleep(0.002)


def hasten_death(processes: list[Process], first: int) -> None:
    """A process frees its memory at its own priority, which on a busy machine takes many seconds. Blocks.

    Root can restore the priority. Anyone can restore an autogroup's, and free a killed process's memory for it, if
    the process has not begun to. So the large ones are killed here, one by one.
    """
    set_autogroups(processes, 0)
    with suppress(PermissionError):
        for process in processes:
            with suppress(FileNotFoundError, ProcessLookupError):
                for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
                    os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
                    os.setpriority(os.PRIO_PROCESS, thread, 0)
    for process in sorted(processes, key=lambda process: (process.pid == first, -process.resident_kib)):
        if process.resident_kib >= _LARGE_KIB:
            with suppress(OSError):
                _kill_and_release(process)


def _kill_and_release(process: Process) -> None:
    pidfd = os.pidfd_open(process.pid)
    try:
        if (now := Process.read(process.pid)) and now.born == process.born:
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            _libc.syscall(*map(ctypes.c_long, (_SYS_PROCESS_MRELEASE, pidfd, 0)))  # Since Linux 5.15.
    finally:
        os.close(pidfd)


def _autogroup(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/autogroup").read_bytes()
    except OSError:
        return b""  # The process has gone, or this kernel has no autogroups.


def _set_autogroup(pid: int, nice: int) -> bool:
    global _last_change
    if (now := _autogroup(pid)) and not now.endswith(b" %d\n" % nice):
        try:
            with open(f"/proc/{pid}/autogroup", "wb", buffering=0) as control:
                os.write(control.fileno(), b"%d" % nice)
            _last_change = time.monotonic()
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True
