"""Which processes are a job's. macOS has no cgroup or subreaper, so a daemon is known by what it has inherited.

A confined process cannot shed its sandbox, and only this job's sandbox may read the job's start script yet not the
decoy beside it. An unconfined process is known by its session, its parent, or a variable in its environment.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from idlepool.workstation.macos.native import kernel

assert sys.platform != "win32"

MARK_VARIABLE = "IDLEPOOL_JOB"
_LOOKS_AT_A_STRANGER = 3  # In the middle of an exec, a process has no environment to show.
_LONGEST_KILLING_SECONDS = 10


class Mark(NamedTuple):
    script: Path

    @property
    def decoy(self) -> Path:
        return self.script.with_suffix(".decoy")

    def is_in_sandbox_of(self, pid: int) -> bool:
        try:
            script, decoy = (
                kernel.sandbox_allows(pid, "file-read-data", str(each)) for each in (self.script, self.decoy)
            )
        except OSError:
            return False
        return script and not decoy and self.decoy.exists()

    def is_on(self, process: psutil.Process) -> bool:
        if sys.platform == "darwin" and self.is_in_sandbox_of(process.pid):
            return True
        return process.environ().get(MARK_VARIABLE) == str(self.script)


class Tree:
    def __init__(self, mark: Mark, first: int | None = None, strangers: Iterable[int] = ()) -> None:
        """`first` leads the job's session. `strangers` were running before it."""
        self._mark, self._first = mark, first
        self._looks = dict.fromkeys(strangers, _LOOKS_AT_A_STRANGER)
        self.members: dict[int, psutil.Process] = {}
        """As of the last census. Replaced, never changed, so any thread may read it."""

    def census(self) -> dict[int, psutil.Process]:
        listed = set(psutil.pids())
        members = {pid: each for pid, each in self.members.items() if pid in listed and _lives(each)}
        self._looks = {pid: looks for pid, looks in self._looks.items() if pid in listed}
        for pid in sorted(listed - members.keys() - {0, os.getpid()}):
            if (looks := self._looks.get(pid, 0)) < _LOOKS_AT_A_STRANGER:
                self._looks[pid] = looks + 1
                with suppress(psutil.Error, OSError):
                    if self._belongs(process := psutil.Process(pid), members) and _lives(process):
                        members[pid] = process
        self.members = members
        return members

    def signal(self, number: int) -> None:
        """By group, which also reaches children born since the census. A group never spans sessions."""
        groups = {self._first} if self._first else set()
        for pid in self.members:
            with suppress(OSError):
                groups.add(os.getpgid(pid))
        for group in groups - {os.getpgrp()}:
            with suppress(OSError):
                os.killpg(group, number)

    def kill(self) -> None:
        """Blocks until none is left, or what is left is stuck in the kernel. Stopped first, they keep their parents."""
        self.signal(signal.SIGSTOP)
        empty_looks, give_up_at = 0, time.monotonic() + _LONGEST_KILLING_SECONDS
        while empty_looks < _LOOKS_AT_A_STRANGER and time.monotonic() < give_up_at:
            empty_looks = 0 if self.census() else empty_looks + 1
            self.signal(signal.SIGKILL)
            time.sleep(0.005)

    def _belongs(self, process: psutil.Process, members: dict[int, psutil.Process]) -> bool:
        if process.uids().real != os.getuid():
            return False
        return os.getsid(process.pid) == self._first or process.ppid() in members or self._mark.is_on(process)


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
