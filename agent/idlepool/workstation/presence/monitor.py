"""Gathers the sources into readings.

A ticker thread samples load, terminals and signs, then puts a question to the screen's thread, whose answer sends the
reading. If the question stays open, the ticker reports the fault itself. Between ticks it listens for signs. Input
goes straight from the thread that saw it to `report`, with the last load figure, so it never waits for a sample.
"""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

from idlepool import clock
from idlepool.workstation.presence.load import LoadWindow, read_cpu_totals
from idlepool.workstation.presence.reading import Reading, Watching
from idlepool.workstation.presence.screen import HUNG_FAULT, Screen, ScreenWatcher
from idlepool.workstation.presence.sightings import Sightings, Signs
from idlepool.workstation.presence.terminals import TerminalUse, read_access_times
from idlepool.workstation.presence.tripwire import Tripwire

_FIRST_TICK_SECONDS = 0.25
# A hang shows one tick after the question, and must show within two seconds.
_TICK_SECONDS = 0.95
_TICKS_BEFORE_RECONNECTING = 3

_log = logging.getLogger(__name__)


class SignSource(Protocol):
    """Used by the ticker alone."""

    def look(self, programs: tuple[str, ...]) -> None: ...

    def wait(self, bell: socket.socket, seconds: float, *, for_controllers: bool) -> bool: ...

    def signs(self) -> Signs: ...

    def close(self) -> None: ...


class Monitor:
    def __init__(self, screen: Screen, signs: SignSource, *, hooks: bool = False) -> None:
        """`hooks` is for a screen that has no alarm of its own."""
        self._hooks = hooks
        self._screen, self._signs = screen, signs
        self._watcher = ScreenWatcher(screen, self)
        self._tripwire = Tripwire(self.input_arrived)
        self._report: Callable[[Reading], None] = lambda reading: None
        self._watching = Watching()
        self._terminals = TerminalUse()
        self._closed = False
        self._button: socket.socket | None = None
        # Also held while reporting, so that an older reading never overtakes a newer one.
        self._lock = threading.Lock()
        self._sightings = Sightings()
        self._asked_at: float | None = None
        self._hung_up = False

    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        self._report = report
        self._button, bell = socket.socketpair()
        self._button.setblocking(False)
        self._watcher.start()
        if self._hooks:
            self._tripwire.start()
        threading.Thread(target=self._run, args=(bell, job_cpu_seconds), name="presence-ticker", daemon=True).start()

    def configure(self, watching: Watching) -> None:
        before, self._watching = self._watching, watching
        if watching != before and self._button:
            with suppress(OSError):
                self._button.send(b"!")
        self._update_tripwire()

    def close(self) -> None:
        self._closed = True
        if self._button:
            self._button.close()
        self._watcher.close()
        self._tripwire.close()

    def screen_answered(self, idle_seconds: float, kept_awake: bool) -> None:
        with self._lock:
            self._asked_at, self._hung_up = None, False
            self._sightings.screen_answered(clock.steady(), idle_seconds, kept_awake)
            self._send()

    def screen_failed(self, fault: str) -> None:
        with self._lock:
            self._sightings.fault = HUNG_FAULT if self._hung_up else fault
            self._asked_at, self._hung_up = None, False
            self._send()

    def input_arrived(self) -> None:
        with self._lock:
            if self._sightings.input_arrived(clock.steady()):
                self._send()

    def _run(self, bell: socket.socket, job_cpu_seconds: Callable[[], float]) -> None:
        with bell, closing(self._signs):
            while not self._closed:
                try:
                    self._tick(bell, job_cpu_seconds)
                except Exception as error:
                    _log.debug("a sensor failed", exc_info=True)
                    self._signs.close()
                    with self._lock:
                        self._sightings.signs_seen(clock.steady(), Signs(fault=f"A sensor failed ({error!r})."))
                        self._send()
                    time.sleep(_TICK_SECONDS)

    def _tick(self, bell: socket.socket, job_cpu_seconds: Callable[[], float]) -> None:
        window = LoadWindow(read_cpu_totals(job_cpu_seconds))
        self._signs.look(self._watching.programs)
        first_at = time.monotonic() + _FIRST_TICK_SECONDS
        while self._listen(bell, first_at) and not self._closed:
            pass
        sampled_at = -math.inf
        while not self._closed:
            now = time.monotonic()
            # A tick brought forward may come too soon after the last for a meaningful load figure.
            if now - sampled_at > _TICK_SECONDS / 2:
                self._sightings.load, sampled_at = window.add(read_cpu_totals(job_cpu_seconds)), now
            self._look()
            if self._listen(bell, time.monotonic() + _TICK_SECONDS) or self._watching.jobs_running:
                continue
            if self._asked_at is None:
                self._listen(bell, now + self._watching.report_seconds)

    def _listen(self, bell: socket.socket, until: float) -> bool:
        """Report signs as they change. Whether the wait was cut short by new settings, or by closing."""
        while (seconds := until - time.monotonic()) > 0:
            if self._signs.wait(bell, seconds, for_controllers=self._watching.jobs_running):
                with suppress(ConnectionError):
                    bell.recv(4096)
                return True
            with self._lock:
                if self._sightings.signs_seen(clock.steady(), self._signs.signs()):
                    self._send()
        return False

    def _look(self) -> None:
        watching, used_at = self._watching, -math.inf
        if watching.terminals:
            used_at = self._terminals.last_used(read_access_times(), clock.steady(), time.time())
        else:
            self._terminals = TerminalUse()
        self._signs.look(watching.programs)
        self._watcher.set_alarm(watching.jobs_running)
        with self._lock:
            self._sightings.terminal_used_at = used_at
            self._sightings.signs_seen(clock.steady(), self._signs.signs())
            self._question_screen()

    def _question_screen(self) -> None:
        now = time.monotonic()
        if self._asked_at is None:
            self._asked_at = now
        if now - self._asked_at >= _TICK_SECONDS:
            self._sightings.fault = HUNG_FAULT
        if self._sightings.fault == HUNG_FAULT:
            self._send()
        if now - self._asked_at >= _TICKS_BEFORE_RECONNECTING * _TICK_SECONDS:
            self._hung_up = True
            self._screen.interrupt()
        self._watcher.ask()

    def _send(self) -> None:
        now = clock.steady()
        self._sightings.sleep_measured(now, now - clock.awake())
        reading = self._sightings.reading(now)
        if reading and not self._closed:
            self._report(reading)
        self._update_tripwire()

    def _update_tripwire(self) -> None:
        # Disarming during a fault gets the hooks set afresh when the screen is back.
        wanted = self._watching.jobs_running and self._watching.tripwire
        self._tripwire.set_armed(wanted and not self._sightings.fault)
