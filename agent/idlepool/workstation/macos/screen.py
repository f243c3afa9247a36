"""The Mac's idle counters. Neither can ring an alarm, so they are read twenty times a second while jobs run."""

import os
import select
import socket
import sys
import time
from collections.abc import Callable

from idlepool.workstation.macos.meanings import keeps_display_awake
from idlepool.workstation.macos.native import desktop, power
from idlepool.workstation.presence.screen import WITHOUT_A_SCREEN, ScreenFault

assert sys.platform != "win32"

_POLL_SECONDS = 0.05
_JITTER_SECONDS = 0.02


class MacScreen:
    sees_inhibitors = True

    def __init__(self, *, in_desktop: bool) -> None:
        """Outside a desktop only the hardware's counter can be read. That one also sees the login window."""
        self.source = "HIDIdleTime" + " and the window server's idle counter" * in_desktop
        self.kept_awake = False
        self._in_desktop = in_desktop
        self._armed = False
        self._input_by = 0.0

    def connect(self) -> None:
        if self._in_desktop and desktop.own_session() is None:
            raise ScreenFault(f"This program is outside any desktop login. {WITHOUT_A_SCREEN}")

    def idle_seconds(self) -> float:
        # Asked here, where a powerd that hangs is noticed.
        self.kept_awake = keeps_display_awake(power.assertions(), os.getpid())
        return self._read()[0]

    def set_alarm(self, armed: bool) -> None:
        self._armed = armed

    def await_input(self, bell: socket.socket) -> bool:
        while not select.select([bell], [], [], _POLL_SECONDS if self._armed else None)[0]:
            if self._read()[1]:
                return True
        return False

    def interrupt(self) -> None:
        pass

    def disconnect(self) -> None:
        pass

    def _read(self) -> tuple[float, bool]:
        """The idle time, and whether there was input since the last reading, however long either reading took."""
        counters: list[Callable[[], float]] = [desktop.hardware_idle_seconds]
        counters += [desktop.session_idle_seconds] * self._in_desktop
        before = time.monotonic()
        idle = min(seconds if (seconds := read()) > 0 else 0.0 for read in counters)  # Nonsense counts as input.
        is_new = before - idle > self._input_by + _JITTER_SECONDS
        self._input_by = time.monotonic() - idle
        return idle, is_new
