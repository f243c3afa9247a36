"""Idle time on KDE and wlroots desktops, which have no counter: they say when input pauses and when it resumes.

A video stops the compositor's idle timers, but need not wake one that has already gone off. So each question also
starts a probe, a timer of one millisecond. If that has not gone off by the next question, something holds it.
"""

import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

assert sys.platform == "linux"

from idlepool import clock
from idlepool.workstation.presence.screen import WITHOUT_A_SCREEN, NoIdleSource, ScreenFault
from idlepool.workstation.presence.sightings import QUIET_SECONDS
from idlepool.workstation.presence.wayland_wire import Event, Wire

_STANDARD, _OLDER = "ext_idle_notifier_v1", "org_kde_kwin_idle"
_IDLED, _RESUMED = 0, 1
_DESTROY = 0
# Older KWin rounds a timer up to half a second.
_PROBE_SECONDS = 0.75


class WaylandScreen:
    sees_inhibitors = True

    def __init__(self, path: str) -> None:
        self.source = ""
        self.kept_awake = False
        self._path = path
        self._wire: Wire | None = None
        self._armed = False
        self._quiet_since: float | None = None
        self._probe = 0
        self._probed_at = 0.0

    def connect(self) -> None:
        self._wire = wire = Wire()
        self._quiet_since, self._probe, self.kept_awake = None, 0, False
        with self._talking():
            wire.open(self._path)
            self.source = next((name for name in (_STANDARD, _OLDER) if name in wire.globals), "")
            if not self.source or "wl_seat" not in wire.globals:
                raise NoIdleSource
            self._seat, self._notifier = wire.bind("wl_seat"), wire.bind(self.source)
            self._timer = self._start_timer(wire, round(QUIET_SECONDS * 1000))

    def idle_seconds(self) -> float:
        with self._talking() as wire:
            self._follow(wire, wire.round_trip())
            if not self._probe:
                self._probe, self._probed_at = self._start_timer(wire, 1), time.monotonic()
            elif time.monotonic() - self._probed_at > _PROBE_SECONDS:
                self.kept_awake = True
        return 0.0 if self._quiet_since is None else clock.steady() - self._quiet_since

    def set_alarm(self, armed: bool) -> None:
        self._armed = armed

    def await_input(self, bell: socket.socket) -> bool:
        # With no job to stop, events wait for the next question: a typing owner makes several a second.
        with self._talking() as wire:
            while self._armed and wire.line in select.select([wire.line, bell], [], [])[0]:
                if self._follow(wire, wire.receive()):
                    return True
        return False

    def interrupt(self) -> None:
        if self._wire:
            self._wire.interrupt()

    def disconnect(self) -> None:
        if self._wire:
            self._wire.close()

    def _start_timer(self, wire: Wire, milliseconds: int) -> int:
        if self.source == _STANDARD:
            return wire.create(self._notifier, 1, milliseconds, self._seat)
        return wire.create(self._notifier, 0, self._seat, milliseconds)

    def _follow(self, wire: Wire, events: list[Event]) -> bool:
        """Whether input resumed."""
        for event in events:
            if event.sender == self._timer:
                self._quiet_since = clock.steady() - QUIET_SECONDS if event.opcode == _IDLED else None
            elif event == (self._probe, _IDLED):
                wire.request(self._probe, _DESTROY)
                self._probe, self.kept_awake = 0, False
        return (self._timer, _RESUMED) in events

    @contextmanager
    def _talking(self) -> Iterator[Wire]:
        assert self._wire
        try:
            yield self._wire
        except (ConnectionError, FileNotFoundError, PermissionError):
            raise ScreenFault(f"The Wayland screen at {self._path} cannot be reached. {WITHOUT_A_SCREEN}") from None
