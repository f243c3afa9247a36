"""Linux's conditions. Memory, power and the system bus have a thread each, since each can be slow to answer."""

import logging
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from idlepool import clock
from idlepool.workstation.conditions.battery import DrainJudge, Supplies
from idlepool.workstation.conditions.bus import BUS_FAILURES, Bus
from idlepool.workstation.conditions.heat import Thermometer
from idlepool.workstation.conditions.memory import MemoryGauge
from idlepool.workstation.conditions.reading import Conditions, Needs
from idlepool.workstation.conditions.sleep_locks import desktop_awake_calls
from idlepool.workstation.conditions.system_services import SystemServices

log = logging.getLogger(__name__)

_MEMORY_SECONDS = 0.25
_POWER_SECONDS = 1.0
_FIRST_LOOK_SECONDS = 1.5
_AWAKE_SECONDS = 5.0
_IDLE_SECONDS = 20.0
_AFTERMATH_SECONDS = 30.0
"""What sent the jobs away often passes as soon as they have gone, so the watch stays close for a while."""
_MEMORY_STEP_MIB = 32
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 120.0


class LinuxConditions:
    def __init__(self, root: Path) -> None:
        self._memory, self._thermometer = MemoryGauge(root), Thermometer(root)
        self._supplies, self._drain = Supplies(root), DrainJudge()
        self._needs = Needs()
        self._watch_closely_until = 0.0
        self._conditions = Conditions()
        self._report: Callable[[Conditions], None] | None = None
        self._reporting = threading.Lock()
        self._closed = False
        self._memory_bell, self._power_bell, self._desktop_bell = (threading.Event() for _ in range(3))
        self._button, self._bus_bell = socket.socketpair()
        self._button.setblocking(False)
        self._has_desktop_thread = False

    def start(self, report: Callable[[Conditions], None]) -> None:
        power_is_known = threading.Event()

        def watch_power() -> None:
            self._look(self._look_at_power)
            power_is_known.set()
            self._poll(self._look_at_power, _POWER_SECONDS, self._power_bell)

        def watch_memory() -> None:
            self._look(self._look_at_memory)
            # Or for a moment a laptop would pass for a machine with no battery.
            power_is_known.wait(_FIRST_LOOK_SECONDS)
            with self._reporting:
                self._report = report
                report(self._conditions)
            self._poll(self._look_at_memory, _MEMORY_SECONDS, self._memory_bell)

        for work in (self._follow_system_bus, watch_power, watch_memory):
            _in_background(work)

    def configure(self, needs: Needs) -> None:
        before, self._needs = self._needs, needs
        if before.has_jobs and not needs.has_jobs:
            self._watch_closely_until = time.monotonic() + _AFTERMATH_SECONDS
        if needs.stay_awake and not self._has_desktop_thread:
            self._has_desktop_thread = True
            _in_background(self._keep_desktop_awake)
        if needs != before:
            self._ring()

    def close(self) -> None:
        self._closed = True
        self._ring()
        self._button.close()

    def _ring(self) -> None:
        for bell in (self._memory_bell, self._power_bell, self._desktop_bell):
            bell.set()
        with suppress(OSError):
            self._button.send(b"!")

    def _change(self, **changes: Any) -> None:
        with self._reporting:
            if any(getattr(self._conditions, name) != value for name, value in changes.items()):
                self._conditions = replace(self._conditions, **changes)
                if self._report and not self._closed:
                    self._report(self._conditions)

    def _poll(self, look: Callable[[], None], close_seconds: float, bell: threading.Event) -> None:
        while not self._closed:
            closely = self._needs.has_jobs or time.monotonic() < self._watch_closely_until
            bell.wait(close_seconds if closely else _AWAKE_SECONDS if self._needs.stay_awake else _IDLE_SECONDS)
            bell.clear()
            self._look(look)

    def _look(self, look: Callable[[], None]) -> None:
        try:
            look()
        except Exception as failure:  # A driver's nonsense must not end the watch.
            log.warning("Cannot read this machine's conditions: %r", failure)

    def _look_at_memory(self) -> None:
        now, reported = time.monotonic(), self._conditions.available_memory_mib
        available = self._memory.available_mib(now)
        if available is not None and reported is not None and abs(available - reported) < _MEMORY_STEP_MIB:
            available = reported
        self._change(available_memory_mib=available, memory_stalls=self._memory.stalls(now))

    def _look_at_power(self) -> None:
        now = clock.steady()
        self._change(battery=self._drain.judge(self._supplies.read(), now), celsius=self._thermometer.read(now))

    def _follow_system_bus(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        with self._bus_bell:
            while not self._closed:
                with (
                    suppress(*BUS_FAILURES),
                    closing(Bus("SYSTEM")) as bus,
                    closing(SystemServices(bus, self._change)) as services,
                ):
                    pause = _FIRST_RETRY_SECONDS
                    self._serve(bus, services)
                self._wait_for(timeout=pause)
                pause = min(pause * 4, _LAST_RETRY_SECONDS)

    def _serve(self, bus: Bus, services: SystemServices) -> None:
        while not self._closed:
            services.meet(self._needs)
            while message := _next_message(bus):
                services.handle(message)
            self._wait_for(bus.sock)

    def _wait_for(self, *sockets: socket.socket, timeout: float | None = None) -> None:
        if self._bus_bell in select.select([self._bus_bell, *sockets], [], [], timeout)[0]:
            self._bus_bell.recv(4096)

    def _keep_desktop_awake(self) -> None:
        """The desktop drops a caller's locks when its connection closes."""
        while not self._closed:
            if self._needs.stay_awake:
                with suppress(*BUS_FAILURES), closing(Bus("SESSION")) as bus:
                    for call in desktop_awake_calls().values():
                        bus.post(call)
                    while self._needs.stay_awake and not self._closed:
                        self._wait_for_desktop_bell()
                    continue
            self._wait_for_desktop_bell(_IDLE_SECONDS if self._needs.stay_awake else None)

    def _wait_for_desktop_bell(self, timeout: float | None = None) -> None:
        self._desktop_bell.wait(timeout)
        self._desktop_bell.clear()


def _next_message(bus: Bus) -> Any:
    try:
        return bus.receive(timeout=0)
    except TimeoutError:
        return None


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="conditions", daemon=True).start()
