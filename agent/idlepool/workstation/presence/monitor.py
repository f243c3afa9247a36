"""Gathers the sources into readings.

A ticker thread samples load and terminals, then puts a question to the screen's thread, whose answer sends the
reading. If the last question is still open at the next tick, the ticker reports the fault itself. Input goes straight
from the thread that saw it to `report`, with the last load figure, so it never waits for a sample.
"""

import itertools
import math
import threading
import time
from collections.abc import Callable

from idlepool import clock
from idlepool.workstation.presence.load import LoadWindow, read_cpu_totals
from idlepool.workstation.presence.reading import Reading, Watching
from idlepool.workstation.presence.screen import HUNG_FAULT, Screen, ScreenWatcher
from idlepool.workstation.presence.sightings import Sightings
from idlepool.workstation.presence.terminals import TerminalUse, read_access_times
from idlepool.workstation.presence.tripwire import Tripwire

_FIRST_TICK_SECONDS = 0.25
# A hang shows within two ticks, and must show within two seconds.
_TICK_SECONDS = 0.95
_TICKS_BEFORE_RECONNECTING = 3


class Monitor:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._watcher = ScreenWatcher(screen, self)
        self._tripwire = Tripwire(self.input_arrived)
        self._report: Callable[[Reading], None] = lambda reading: None
        self._jobs_running = False
        self._wants_tripwire = False
        self._watch_terminals = True
        self._closed = threading.Event()
        # Also held while reporting, so that an older reading never overtakes a newer one.
        self._lock = threading.Lock()
        self._sightings = Sightings()
        self._open_questions = 0

    def start(self, report: Callable[[Reading], None], job_cpu_seconds: Callable[[], float]) -> None:
        self._report = report
        self._watcher.start()
        self._tripwire.start()
        threading.Thread(target=self._tick, args=(job_cpu_seconds,), name="presence-ticker", daemon=True).start()

    def configure(self, watching: Watching) -> None:
        self._watch_terminals = watching.terminals
        self._jobs_running = watching.jobs_running
        self._wants_tripwire = watching.jobs_running and watching.tripwire
        self._watcher.set_alarm(watching.jobs_running)
        self._update_tripwire()

    def close(self) -> None:
        self._closed.set()
        self._watcher.close()
        self._tripwire.close()

    def screen_answered(self, idle_seconds: float) -> None:
        with self._lock:
            self._open_questions = 0
            self._sightings.screen_answered(clock.steady(), idle_seconds)
            self._send()

    def screen_failed(self, fault: str) -> None:
        with self._lock:
            we_hung_up = self._open_questions > _TICKS_BEFORE_RECONNECTING
            self._open_questions = 0
            self._sightings.fault = HUNG_FAULT if we_hung_up else fault
            self._send()

    def input_arrived(self) -> None:
        with self._lock:
            if self._sightings.input_arrived(clock.steady()):
                self._send()

    def _tick(self, job_cpu_seconds: Callable[[], float]) -> None:
        window = LoadWindow(read_cpu_totals(job_cpu_seconds))
        terminals = TerminalUse()
        for tick in itertools.count():
            if self._closed.wait(_TICK_SECONDS if tick else _FIRST_TICK_SECONDS):
                return
            load, used_at = self._sightings.load, self._sightings.terminal_used_at
            # With no job to stop, every other tick is often enough, and keeps an idle agent cheap.
            sample_is_due = self._jobs_running or tick < 2 or tick % 2
            if sample_is_due:
                load = window.add(read_cpu_totals(job_cpu_seconds))
            if not self._watch_terminals:
                terminals, used_at = TerminalUse(), -math.inf
            elif sample_is_due:
                used_at = terminals.last_used(read_access_times(), clock.steady(), time.time())
            with self._lock:
                self._sightings.load, self._sightings.terminal_used_at = load, used_at
                self._question_screen()

    def _question_screen(self) -> None:
        if self._open_questions:
            self._sightings.fault = HUNG_FAULT
        if self._sightings.fault == HUNG_FAULT:
            self._send()
        self._open_questions += 1
        if self._open_questions > _TICKS_BEFORE_RECONNECTING:
            self._screen.interrupt()
        self._watcher.ask()

    def _send(self) -> None:
        now = clock.steady()
        self._sightings.sleep_measured(now, now - time.monotonic())
        reading = self._sightings.reading(now)
        if reading and not self._closed.is_set():
            self._report(reading)
        self._update_tripwire()

    def _update_tripwire(self) -> None:
        # Disarming during a fault gets the hooks set afresh when the screen is back.
        self._tripwire.set_armed(self._wants_tripwire and not self._sightings.fault)
