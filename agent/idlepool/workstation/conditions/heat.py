"""The processor's temperature, from hwmon or else a thermal zone.

psutil would read every sensor in the machine at each look, which wakes sleeping disks and graphics cards.
"""

from collections import deque
from pathlib import Path

from idlepool.workstation.conditions.kernel_files import entries_of, number_in, text_of

_DRIVERS = frozenset({"coretemp", "k10temp", "k8temp", "zenpower", "via_cputemp", "cpu_thermal", "soc_thermal"})
# Not acpitz: on many boards that zone is a constant.
_ZONES = ("x86_pkg_temp", "cpu", "soc")
# In order of preference. AMD's Tctl is up to 27 degrees above Tdie, to drive the fan.
_WHOLE_CHIP_LABELS = ("Package", "Tdie", "Tctl")
_SEARCH_SECONDS = 300
_SPIKE_SECONDS = 4.5


class Thermometer:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._inputs: list[str] = []
        self._search_at = 0.0
        self._recent: deque[tuple[float, float]] = deque()

    def read(self, now: float) -> float | None:
        """Whole degrees Celsius: the median of the last few seconds, since one core's burst is gone in less."""
        if now >= self._search_at:
            self._inputs = _chip_inputs(self._root) or _zone_inputs(self._root)
            self._search_at = now + _SEARCH_SECONDS
        while self._recent and now - self._recent[0][0] > _SPIKE_SECONDS:
            self._recent.popleft()
        readings = [(number_in(path) or 0) / 1000 for path in self._inputs]
        if believable := [celsius for celsius in readings if 0 < celsius < 150]:
            self._recent.append((now, max(believable)))
        ordered = sorted(celsius for _, celsius in self._recent)
        return round(ordered[(len(ordered) - 1) // 2]) if ordered else None


def _chip_inputs(root: Path) -> list[str]:
    chips = [chip for chip in entries_of(f"{root}/sys/class/hwmon") if text_of(f"{chip}/name") in _DRIVERS]
    return [path for chip in chips for path in _best_inputs(chip)]


def _best_inputs(chip: str) -> list[str]:
    labels = {
        path: text_of(path.removesuffix("input") + "label")
        for path in entries_of(chip)
        if path.startswith(f"{chip}/temp") and path.endswith("_input")
    }
    for wanted in _WHOLE_CHIP_LABELS:
        if found := [path for path, label in labels.items() if label.startswith(wanted)]:
            return found
    return list(labels)


def _zone_inputs(root: Path) -> list[str]:
    zones = entries_of(f"{root}/sys/class/thermal")
    return [f"{zone}/temp" for zone in zones if text_of(f"{zone}/type").lower().startswith(_ZONES)]
