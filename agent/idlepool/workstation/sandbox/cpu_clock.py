"""Counts a tree's processor time where there is no cgroup to do it.

/proc loses the time of every child whose parent does not wait for it. An inherited perf counter loses nothing, but
Debian and Ubuntu allow one only to root.
"""

import os
import struct
import sys
from contextlib import suppress

assert sys.platform == "linux"

from idlepool.workstation.sandbox import seccomp
from idlepool.workstation.sandbox.launcher.kernel import call

_SOFTWARE, _TASK_CLOCK = 1, 1
_DISABLED, _INHERIT, _EXCLUDE_KERNEL, _ENABLE_ON_EXEC = 1, 2, 1 << 5, 1 << 12
_ANY_CPU = _NO_GROUP = -1
_CLOSE_ON_EXEC = 8


class CpuClock:
    def __init__(self, *, wanted: bool) -> None:
        self._wanted = wanted
        self._counter: int | None = None

    def follow(self, launcher: int) -> None:
        """Count every program that this process goes on to start."""
        if self._wanted:
            # Excluding the kernel lowers the privilege needed, and this clock counts system time all the same.
            flags = _DISABLED | _INHERIT | _EXCLUDE_KERNEL | _ENABLE_ON_EXEC
            attributes = struct.pack("IIQ24xQ16x", _SOFTWARE, 64, _TASK_CLOCK, flags)
            number = seccomp.number_of("perf_event_open")
            with suppress(OSError):
                self._counter = call("syscall", number, attributes, launcher, _ANY_CPU, _NO_GROUP, _CLOSE_ON_EXEC)

    @property
    def is_counting(self) -> bool:
        return self._counter is not None

    def seconds(self) -> float:
        """0 where there is no counter."""
        return 0.0 if self._counter is None else float(struct.unpack("Q", os.read(self._counter, 8))[0]) / 1e9

    def close(self) -> None:
        if self._counter is not None:
            os.close(self._counter)
            self._counter = None
