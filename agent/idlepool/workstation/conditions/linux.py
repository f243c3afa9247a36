"""Linux's conditions. Memory, power and the system bus have a thread each, since each can be slow to answer."""

import logging
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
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
from idlepool.workstation.conditions.watch import (
    FIRST_LOOK_SECONDS,
    MEMORY_SECONDS,
    POWER_SECONDS,
    Pace,
    Watch,
    in_background,
)

log = logging.getLogger(__name__)

# What sent the jobs away often passes as soon as they have gone, so the watch stays close for a while.
_PACE = Pace(idle=20.0, awake=5.0, aftermath=30.0)
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 120.0


class LinuxConditions:
    def __init__(self, root: Path) -> None:
        self._memory, self._thermometer = MemoryGauge(root), Thermometer(root)
        self._supplies, self._drain = Supplies(root), DrainJudge()
        self._watch = Watch(_PACE)
        self._desktop_bell = threading.Event()
        self._button, self._bus_bell = socket.socketpair()
        self._button.setblocking(False)
        self._has_desktop_thread = False

    def start(self, report: Callable[[Conditions], None]) -> None:
        power_is_known = threading.Event()

        def watch_power() -> None:
            for _ in self._watch.rounds(POWER_SECONDS):
                self._look(self._look_at_power)
                power_is_known.set()

        def watch_memory() -> None:
            self._look(self._look_at_memory)
            power_is_known.wait(FIRST_LOOK_SECONDS)
            self._watch.begin_reporting(report)
            for _ in self._watch.rounds(MEMORY_SECONDS):
                self._look(self._look_at_memory)

        for work in (self._follow_system_bus, watch_power, watch_memory):
            in_background(work)

    def configure(self, needs: Needs) -> None:
        before = self._watch.needs
        self._watch.configure(needs)
        if needs.stay_awake and not self._has_desktop_thread:
            self._has_desktop_thread = True
            in_background(self._keep_desktop_awake)
        if needs != before:
            self._ring()

    def close(self) -> None:
        self._watch.close()
        self._ring()
        self._button.close()

    def _ring(self) -> None:
        self._desktop_bell.set()
        with suppress(OSError):
            self._button.send(b"!")

    def _look(self, look: Callable[[], None]) -> None:
        try:
            look()
        except Exception as failure:  # A driver's nonsense must not end the watch.
            log.warning("Cannot read this machine's conditions: %r", failure)

    def _look_at_memory(self) -> None:
        now = time.monotonic()
        available = self._watch.steadied(self._memory.available_mib(now))
        self._watch.change(available_memory_mib=available, memory_stalls=self._memory.stalls(now))

    def _look_at_power(self) -> None:
        now = clock.steady()
        self._watch.change(battery=self._drain.judge(self._supplies.read(), now), celsius=self._thermometer.read(now))

    def _follow_system_bus(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        with self._bus_bell:
            while not self._watch.closed:
                with (
                    suppress(*BUS_FAILURES),
                    closing(Bus("SYSTEM")) as bus,
                    closing(SystemServices(bus, self._watch.change)) as services,
                ):
                    pause = _FIRST_RETRY_SECONDS
                    self._serve(bus, services)
                self._wait_for(timeout=pause)
                pause = min(pause * 4, _LAST_RETRY_SECONDS)

    def _serve(self, bus: Bus, services: SystemServices) -> None:
        while not self._watch.closed:
            services.meet(self._watch.needs)
            while message := _next_message(bus):
                services.handle(message)
            self._wait_for(bus.sock)

    def _wait_for(self, *sockets: socket.socket, timeout: float | None = None) -> None:
        if self._bus_bell in select.select([self._bus_bell, *sockets], [], [], timeout)[0]:
            self._bus_bell.recv(4096)

    def _keep_desktop_awake(self) -> None:
        """The desktop drops a caller's locks when its connection closes."""
        while not self._watch.closed:
            if self._watch.needs.stay_awake:
                with suppress(*BUS_FAILURES), closing(Bus("SESSION")) as bus:
                    for call in desktop_awake_calls().values():
                        bus.post(call)
                    while self._watch.needs.stay_awake and not self._watch.closed:
                        self._wait_for_desktop_bell()
                    continue
            self._wait_for_desktop_bell(_PACE.idle if self._watch.needs.stay_awake else None)

    def _wait_for_desktop_bell(self, timeout: float | None = None) -> None:
        self._desktop_bell.wait(timeout)
        self._desktop_bell.clear()


def _next_message(bus: Bus) -> Any:
    try:
        return bus.receive(timeout=0)
    except TimeoutError:
        return None
