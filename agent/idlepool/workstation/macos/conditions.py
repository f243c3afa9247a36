"""A Mac's conditions. Memory, power and sleep have a thread each, since each can be slow to answer."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import psutil

from idlepool import clock
from idlepool.workstation.conditions.battery import DrainJudge
from idlepool.workstation.conditions.reading import Battery, Conditions, ConditionSensor, Needs
from idlepool.workstation.macos.conditions_examination import examine
from idlepool.workstation.macos.meanings import celsius_for, charge_of
from idlepool.workstation.macos.native import gauges, power

__all__ = ["examine", "is_laptop", "system_conditions"]

_log = logging.getLogger(__name__)

_MEMORY_SECONDS, _POWER_SECONDS, _IDLE_SECONDS = 0.25, 1.0, 10.0
_LONGEST_DELAY_OF_SLEEP_SECONDS = 3.0
_MEMORY_STEP_MIB = 32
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
        self._needs, self._conditions, self._drain = Needs(), Conditions(), DrainJudge()
        self._report: Callable[[Conditions], None] | None = None
        self._closed = False
        self._news, self._reporting = threading.Condition(), threading.Lock()
        self._failing: set[str] = set()

    def start(self, report: Callable[[Conditions], None]) -> None:
        _in_background(lambda: self._watch_power(report))
        _in_background(self._follow_sleep)

    def configure(self, needs: Needs) -> None:
        with self._news:
            self._needs = needs
            self._news.notify_all()

    def close(self) -> None:
        self._closed = True
        self.configure(Needs())

    def _watch_power(self, report: Callable[[Conditions], None]) -> None:
        self._look_at_power()
        self._look_at_memory()
        with self._reporting:
            self._report = report
            report(self._conditions)
        _in_background(self._watch_memory)
        with ExitStack() as awake:
            is_held = False
            for needs in self._rounds(_POWER_SECONDS):
                with self._trying("keep this Mac awake"):
                    if needs.stay_awake and not is_held:
                        awake.enter_context(power.idle_sleep_prevented())
                    elif not needs.stay_awake:
                        awake.close()
                    is_held = needs.stay_awake
                self._look_at_power()

    def _watch_memory(self) -> None:
        for _ in self._rounds(_MEMORY_SECONDS):
            self._look_at_memory()

    def _rounds(self, seconds_with_jobs: float) -> Iterator[Needs]:
        while not self._closed:
            yield (met := self._needs)
            with self._news:
                if self._needs == met and not self._closed:
                    self._news.wait(seconds_with_jobs if met.has_jobs else _IDLE_SECONDS)

    def _look_at_memory(self) -> None:
        with self._trying("read the free memory"):
            available, reported = psutil.virtual_memory().available >> 20, self._conditions.available_memory_mib
            if reported is None or abs(available - reported) >= _MEMORY_STEP_MIB:
                self._change(available_memory_mib=available)
        with self._trying("read the memory pressure"):
            self._change(memory_stalls=gauges.memory_pressure() > _NORMAL_MEMORY_PRESSURE)

    def _look_at_power(self) -> None:
        battery: Battery | None = _UNKNOWN_BATTERY
        with self._trying("read the battery"):
            battery = self._drain.judge(charge_of(power.sources()), clock.steady())
        self._change(battery=battery)
        with self._trying("read the thermal pressure"):
            self._change(celsius=celsius_for(gauges.thermal_pressure()))
        with self._trying("tell whether the network is metered"):
            self._change(metered=gauges.network_is_costly())

    def _follow_sleep(self) -> None:
        with (
            self._trying("learn when this Mac sleeps"),
            power.sleep_announcements(self._will_sleep, lambda: self._change(going_down="")) as listen,
        ):
            while not self._closed:
                listen(_IDLE_SECONDS)

    def _will_sleep(self) -> None:
        self._change(going_down="sleep")
        with self._news:
            self._news.wait_for(lambda: not self._needs.has_jobs, _LONGEST_DELAY_OF_SLEEP_SECONDS)

    def _change(self, **changes: Any) -> None:
        with self._reporting:
            if (changed := replace(self._conditions, **changes)) != self._conditions:
                self._conditions = changed
                if self._report and not self._closed:
                    self._report(changed)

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


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="conditions", daemon=True).start()
