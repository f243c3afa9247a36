"""A Mac's conditions. Memory, power and sleep have a thread each, since each can be slow to answer."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from idlepool import clock
from idlepool.workstation.conditions.battery import DrainJudge
from idlepool.workstation.conditions.reading import Battery, Conditions, ConditionSensor, Needs
from idlepool.workstation.conditions.watch import MEMORY_SECONDS, POWER_SECONDS, Pace, Watch, in_background
from idlepool.workstation.macos.conditions_examination import examine
from idlepool.workstation.macos.meanings import celsius_for, charge_of
from idlepool.workstation.macos.native import gauges, power

__all__ = ["examine", "is_laptop", "system_conditions"]

_log = logging.getLogger(__name__)

_LISTEN_SECONDS = 10.0
_LONGEST_DELAY_OF_SLEEP_SECONDS = 3.0
_NORMAL_MEMORY_PRESSURE = 1
_UNKNOWN_BATTERY = Battery(0, plugged_in=False)


def system_conditions() -> ConditionSensor:
    return MacConditions()


def is_laptop() -> bool:
    with suppress(OSError):
        return charge_of(power.sources()) is not None
    return True


class MacConditions:
    def __init__(self) -> None:
        self._watch, self._drain = Watch(Pace()), DrainJudge()
        self._failing: set[str] = set()

    def start(self, report: Callable[[Conditions], None]) -> None:
        in_background(lambda: self._watch_power(report))
        in_background(self._follow_sleep)

    def configure(self, needs: Needs) -> None:
        self._watch.configure(needs)

    def close(self) -> None:
        self._watch.close()

    def _watch_power(self, report: Callable[[Conditions], None]) -> None:
        self._look_at_power()
        self._look_at_memory()
        self._watch.begin_reporting(report)
        in_background(self._watch_memory)
        with ExitStack() as awake:
            is_held = False
            for needs in self._watch.rounds(POWER_SECONDS):
                with self._trying("keep this Mac awake"):
                    if needs.stay_awake and not is_held:
                        awake.enter_context(power.idle_sleep_prevented())
                    elif not needs.stay_awake:
                        awake.close()
                    is_held = needs.stay_awake
                self._look_at_power()

    def _watch_memory(self) -> None:
        for _ in self._watch.rounds(MEMORY_SECONDS):
            self._look_at_memory()

    def _look_at_memory(self) -> None:
        with self._trying("read the free memory"):
            self._watch.change(available_memory_mib=self._watch.steadied(psutil.virtual_memory().available >> 20))
        with self._trying("read the memory pressure"):
            self._watch.change(memory_stalls=gauges.memory_pressure() > _NORMAL_MEMORY_PRESSURE)

    def _look_at_power(self) -> None:
        battery: Battery | None = _UNKNOWN_BATTERY
        with self._trying("read the battery"):
            battery = self._drain.judge(charge_of(power.sources()), clock.steady())
        self._watch.change(battery=battery)
        with self._trying("read the thermal pressure"):
            self._watch.change(celsius=celsius_for(gauges.thermal_pressure()))
        with self._trying("tell whether the network is metered"):
            self._watch.change(metered=gauges.network_is_costly())

    def _follow_sleep(self) -> None:
        with (
            self._trying("learn when this Mac sleeps"),
            power.sleep_announcements(self._will_sleep, lambda: self._watch.change(going_down="")) as listen,
        ):
            while not self._watch.closed:
                listen(_LISTEN_SECONDS)

    def _will_sleep(self) -> None:
        self._watch.change(going_down="sleep")
        self._watch.wait_for_jobs_to_leave(_LONGEST_DELAY_OF_SLEEP_SECONDS)

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        """One source's failure ends no watch, and is logged once."""
        try:
            yield
            self._failing.discard(what)
        except Exception as failure:
            if what not in self._failing:
                _log.warning("Cannot %s: %r", what, failure)
            self._failing.add(what)
