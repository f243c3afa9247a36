"""Windows' conditions. Memory has a thread of its own, since a battery or a thermal zone can be slow to answer."""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import closing

assert sys.platform == "win32"

from idlepool import clock
from idlepool.workstation.conditions.battery import DrainJudge
from idlepool.workstation.conditions.reading import Conditions, ConditionSensor, Needs
from idlepool.workstation.conditions.watch import (
    FIRST_LOOK_SECONDS,
    MEMORY_SECONDS,
    POWER_SECONDS,
    Pace,
    Watch,
    in_background,
)
from idlepool.workstation.windows import gauges, power
from idlepool.workstation.windows.conditions_examination import examine
from idlepool.workstation.windows.farewell_window import FarewellWindow, GoingDown
from idlepool.workstation.windows.thermal_zones import ZoneJudge, Zones

__all__ = ["announce", "examine", "is_laptop", "system_conditions"]

_log = logging.getLogger(__name__)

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
        self._watch = Watch(Pace())
        self._power_is_known = threading.Event()
        self._window = FarewellWindow(self.announce)

    def start(self, report: Callable[[Conditions], None]) -> None:
        _running.add(self)
        self._window.start()
        in_background(self._watch_power)
        in_background(lambda: self._watch_memory(report))

    def configure(self, needs: Needs) -> None:
        self._watch.configure(needs)

    def close(self) -> None:
        _running.discard(self)
        self._watch.close()
        self._window.close()

    def announce(self, going_down: GoingDown) -> None:
        self._watch.change(going_down=going_down)
        self._watch.wait_for_jobs_to_leave(_GRACE_SECONDS[going_down])

    def _watch_memory(self, report: Callable[[Conditions], None]) -> None:
        """Also the one thread that keeps the machine awake."""
        self._look_at_memory()
        self._power_is_known.wait(FIRST_LOOK_SECONDS)
        self._watch.begin_reporting(report)
        awake = False
        for needs in self._watch.rounds(MEMORY_SECONDS):
            self._look_at_memory()
            if needs.stay_awake != awake:
                power.hold_awake(awake := needs.stay_awake)
        power.hold_awake(False)

    def _look_at_memory(self) -> None:
        available = self._watch.steadied(gauges.available_mib())
        self._watch.change(available_memory_mib=available, memory_stalls=gauges.memory_is_low())

    def _watch_power(self) -> None:
        drain, heat, change = DrainJudge(), ZoneJudge(), self._watch.change
        change(battery=drain.judge(power.read_charge(), clock.steady()), metered=bool(gauges.is_metered()))
        self._power_is_known.set()
        with closing(Zones()) as zones:
            for _ in self._watch.rounds(POWER_SECONDS):
                try:
                    change(battery=drain.judge(power.read_charge(), clock.steady()))
                    change(metered=bool(gauges.is_metered()), celsius=heat.celsius(zones.kelvins()))
                except Exception as failure:  # A driver's nonsense must not end the watch.
                    _log.warning("Cannot read this machine's conditions: %r", failure)
