"""Windows' conditions. Memory has a thread of its own, since a battery or a thermal zone can be slow to answer."""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

assert sys.platform == "win32"

from idlepool import clock
from idlepool.workstation.conditions.battery import DrainJudge
from idlepool.workstation.conditions.reading import Conditions, ConditionSensor, Needs
from idlepool.workstation.windows import gauges, power
from idlepool.workstation.windows.conditions_examination import examine
from idlepool.workstation.windows.farewell_window import FarewellWindow, GoingDown
from idlepool.workstation.windows.thermal_zones import ZoneJudge, Zones

__all__ = ["announce", "examine", "is_laptop", "system_conditions"]

_log = logging.getLogger(__name__)

_MEMORY_SECONDS, _POWER_SECONDS, _IDLE_SECONDS = 0.25, 1.0, 10.0
_FIRST_LOOK_SECONDS = 1.5
_MEMORY_STEP_MIB = 32
# Windows allows two seconds before sleep, and after five names the program that holds up a shutdown.
_GRACE_SECONDS = {"": 0.0, "sleep": 1.8, "shutdown": 4.5}

_running: set["WindowsConditions"] = set()


def system_conditions() -> ConditionSensor:
    return WindowsConditions()


def is_laptop() -> bool:
    return power.has_lid() or power.read_charge() is not None


def announce(going_down: GoingDown) -> None:
    """For a service, which is told by controls and not through a window. "" is for waking.

    Returns when the jobs have left, or Windows' patience is nearly spent.
    """
    for sensor in list(_running):
        sensor.announce(going_down)


class WindowsConditions:
    def __init__(self) -> None:
        self._needs, self._conditions = Needs(), Conditions()
        self._report: Callable[[Conditions], None] | None = None
        self._reporting = threading.Lock()
        self._closed = False
        self._wishes = threading.Condition()
        self._power_is_known = threading.Event()
        self._window = FarewellWindow(self.announce)

    def start(self, report: Callable[[Conditions], None]) -> None:
        _running.add(self)
        self._window.start()
        threading.Thread(target=self._watch_power, name="conditions", daemon=True).start()
        threading.Thread(target=self._watch_memory, args=(report,), name="conditions", daemon=True).start()

    def configure(self, needs: Needs) -> None:
        with self._wishes:
            self._needs = needs
            self._wishes.notify_all()

    def close(self) -> None:
        _running.discard(self)
        self._closed = True
        self.configure(Needs())
        self._window.close()

    def announce(self, going_down: GoingDown) -> None:
        self._change(going_down=going_down)
        with self._wishes:
            self._wishes.wait_for(lambda: not self._needs.has_jobs, _GRACE_SECONDS[going_down])

    def _watch_memory(self, report: Callable[[Conditions], None]) -> None:
        """Also the one thread that keeps the machine awake."""
        self._look_at_memory()
        # Or for a moment a laptop would pass for a machine with no battery.
        self._power_is_known.wait(_FIRST_LOOK_SECONDS)
        with self._reporting:
            self._report = report
            report(self._conditions)
        awake = False
        while not self._closed:
            needs = self._needs
            if needs.stay_awake != awake:
                power.hold_awake(awake := needs.stay_awake)
            self._rest(needs, _MEMORY_SECONDS)
            self._look_at_memory()
        power.hold_awake(False)

    def _look_at_memory(self) -> None:
        available, reported = gauges.available_mib(), self._conditions.available_memory_mib
        if reported is not None and abs(available - reported) < _MEMORY_STEP_MIB:
            available = reported
        self._change(available_memory_mib=available, memory_stalls=gauges.memory_is_low())

    def _watch_power(self) -> None:
        drain, heat = DrainJudge(), ZoneJudge()
        self._change(battery=drain.judge(power.read_charge(), clock.steady()), metered=bool(gauges.is_metered()))
        self._power_is_known.set()
        with closing(Zones()) as zones:
            while not self._closed:
                needs = self._needs
                try:
                    self._change(battery=drain.judge(power.read_charge(), clock.steady()))
                    self._change(metered=bool(gauges.is_metered()), celsius=heat.celsius(zones.kelvins()))
                except Exception as failure:  # A driver's nonsense must not end the watch.
                    _log.warning("Cannot read this machine's conditions: %r", failure)
                self._rest(needs, _POWER_SECONDS)

    def _rest(self, needs: Needs, seconds_with_jobs: float) -> None:
        with self._wishes:
            seconds = seconds_with_jobs if needs.has_jobs else _IDLE_SECONDS
            self._wishes.wait_for(lambda: self._closed or self._needs != needs, seconds)

    def _change(self, **changes: Any) -> None:
        with self._reporting:
            before, self._conditions = self._conditions, replace(self._conditions, **changes)
            if self._conditions != before and self._report and not self._closed:
                self._report(self._conditions)
