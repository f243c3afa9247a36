"""Typing in terminals and remote logins, seen in the access times of their devices.

Linux moves a terminal's access time when a program reads input from it, in steps of eight seconds. Output does not
move it. A job's own terminals are in another instance of /dev/pts, and never show here.
"""

import math
import os
from collections.abc import Mapping
from contextlib import suppress

_PSEUDO_TERMINALS = "/dev/pts"
_CONSOLE_IN_FRONT = "/sys/class/tty/tty0/active"


def read_access_times() -> dict[str, float]:
    devices = []
    with suppress(OSError):
        devices += [f"{_PSEUDO_TERMINALS}/{name}" for name in os.listdir(_PSEUDO_TERMINALS) if name.isdigit()]
    # Of the 63 text consoles, only the one in front gets keys.
    with suppress(OSError), open(_CONSOLE_IN_FRONT, "rb", buffering=0) as name:
        devices.append(f"/dev/{name.read(32).decode().strip()}")
    times = {}
    for device in devices:
        with suppress(OSError):
            times[device] = os.stat(device).st_atime
    return times


class TerminalUse:
    """Access times are wall-clock times, and that clock can be set. So after the first look, only change counts."""

    def __init__(self) -> None:
        self._known: Mapping[str, float] | None = None
        self._used_at = -math.inf

    def last_used(self, access_times: Mapping[str, float], steady: float, wall: float) -> float:
        if self._known is None:
            self._used_at = steady - max(0.0, wall - max(access_times.values(), default=-math.inf))
        elif not access_times.items() <= self._known.items():
            self._used_at = steady
        self._known = access_times
        return self._used_at
