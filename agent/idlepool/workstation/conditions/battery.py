"""The machine's own batteries and chargers, from Linux's power_supply class.

https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-class-power
"""

from collections import deque
from pathlib import Path
from typing import NamedTuple

from idlepool.home import machine_root
from idlepool.workstation.conditions.kernel_files import entries_of, number_in, text_of
from idlepool.workstation.conditions.reading import Battery

# SMBIOS chassis types.
_PORTABLE = frozenset({8, 9, 10, 14, 30, 31, 32})
_STATIONARY = frozenset({3, 4, 5, 6, 7, 13, 15, 16, 17, 23, 24, 35, 36})

_TRICKLE_WATTS = 1.0
_BURST_SECONDS = 20
_FALL_PERCENT = 2
_MEMORY_SECONDS = 600


class Charge(NamedTuple):
    percent: float
    plugged_in: bool
    watts_drawn: float = 0.0
    """From the batteries, where they tell."""


def is_laptop() -> bool:
    root = machine_root()
    return _chassis(root) in _PORTABLE or Supplies(root).read() is not None


def _chassis(root: Path) -> int | None:
    return number_in(f"{root}/sys/class/dmi/id/chassis_type")


class Supplies:
    def __init__(self, root: Path) -> None:
        self._folder = f"{root}/sys/class/power_supply"
        self._stationary = _chassis(root) in _STATIONARY
        self._seen: list[str] = []
        self._batteries: list[str] = []
        self._chargers: list[str] = []

    def read(self) -> Charge | None:
        """None on a machine with no battery of its own."""
        self._sort(entries_of(self._folder))
        levels = {battery: level for battery in self._batteries if (level := _level(battery))}
        if not levels:
            return None
        percent = sum(percent * size for percent, size in levels.values()) / sum(size for _, size in levels.values())
        statuses = {battery: text_of(f"{battery}/status") for battery in levels}
        discharging = [battery for battery, status in statuses.items() if status == "Discharging"]
        online = [state for charger in self._chargers if (state := number_in(f"{charger}/online")) is not None]
        # The charger is believed first: a battery's status is cached, and lags behind the plug.
        plugged_in = any(online) if online else not discharging
        return Charge(percent, plugged_in, sum(map(_watts, discharging)))

    def _sort(self, supplies: list[str]) -> None:
        if supplies == self._seen:
            return
        self._seen = supplies
        # A mouse's or a headset's battery has the scope Device.
        kinds = {each: text_of(f"{each}/type") for each in supplies if text_of(f"{each}/scope") != "Device"}
        # In a tower, what the firmware calls a battery is a UPS.
        self._batteries = [each for each, kind in kinds.items() if kind == "Battery" and not self._stationary]
        self._chargers = [each for each, kind in kinds.items() if kind not in ("Battery", "UPS")]


def _level(battery: str) -> tuple[float, int] | None:
    """Its percent, and its size as a weight among several."""
    if number_in(f"{battery}/present") == 0:
        return None
    for unit in ("energy", "charge"):
        if (full := number_in(f"{battery}/{unit}_full")) and (now := number_in(f"{battery}/{unit}_now")) is not None:
            return min(100 * now / full, 100), full
    percent = number_in(f"{battery}/capacity")
    return None if percent is None else (min(percent, 100), 1)


def _watts(battery: str) -> float:
    """Drivers disagree about the sign."""
    if (microwatts := number_in(f"{battery}/power_now")) is not None:
        return abs(microwatts) / 1e6
    return abs((number_in(f"{battery}/current_now") or 0) * (number_in(f"{battery}/voltage_now") or 0)) / 1e12


class DrainJudge:
    """Whether the charger is losing. The status alone cannot say: at a charge threshold it may read Discharging."""

    def __init__(self) -> None:
        self._peaks: deque[tuple[float, float]] = deque()
        """Times and levels, of which the first is the highest of late."""
        self._drawing_since: float | None = None
        self._lost_at: float | None = None
        self._level_to_regain = 0.0
        self._last_percent = 0.0

    def judge(self, charge: Charge | None, now: float) -> Battery | None:
        if charge is None or not charge.plugged_in:
            self._peaks.clear()
            self._drawing_since = self._lost_at = None
            return charge and Battery(round(charge.percent), plugged_in=False)
        peak = self._recent_peak(charge.percent, now)
        falling = peak - charge.percent >= _FALL_PERCENT and charge.percent < self._last_percent
        self._last_percent = charge.percent
        if self._draws_steadily(charge, now) or falling:
            self._level_to_regain = peak if self._lost_at is None else max(peak, self._level_to_regain)
            self._lost_at = now
        elif self._lost_at is not None and (
            # The drain ends as soon as the jobs do. To start them again at once would only wear the battery.
            charge.percent >= self._level_to_regain or now - self._lost_at >= _MEMORY_SECONDS
        ):
            self._lost_at = None
        return Battery(round(charge.percent), plugged_in=True, draining=self._lost_at is not None)

    def _recent_peak(self, percent: float, now: float) -> float:
        while self._peaks and self._peaks[-1][1] <= percent:
            self._peaks.pop()
        self._peaks.append((now, percent))
        while now - self._peaks[0][0] > _MEMORY_SECONDS:
            self._peaks.popleft()
        return self._peaks[0][1]

    def _draws_steadily(self, charge: Charge, now: float) -> bool:
        if charge.watts_drawn <= _TRICKLE_WATTS:
            self._drawing_since = None
            return False
        if self._drawing_since is None:
            self._drawing_since = now
        return now - self._drawing_since >= _BURST_SECONDS
