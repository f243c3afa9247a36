"""The processor's temperature, from the firmware's thermal zones. Its own sensor needs a kernel driver."""

import statistics
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

_COUNTER = r"\Thermal Zone Information(*)\Temperature"
_ZERO_CELSIUS = 273.15
_SAMPLES = 5


class ZoneJudge:
    """On many boards a zone is a constant, so one is believed only once it has moved. No I/O."""

    def __init__(self) -> None:
        self._first: dict[str, float] = {}
        self._alive: set[str] = set()
        self._recent: deque[float] = deque(maxlen=_SAMPLES)

    def celsius(self, kelvins: Mapping[str, float]) -> float | None:
        believable = {zone: kelvin for zone, kelvin in kelvins.items() if 0 < kelvin - _ZERO_CELSIUS < 150}
        self._alive |= {zone for zone, kelvin in believable.items() if self._first.setdefault(zone, kelvin) != kelvin}
        if not (alive := [kelvin for zone, kelvin in believable.items() if zone in self._alive]):
            self._recent.clear()
            return None
        self._recent.append(max(alive))
        return round(statistics.median_low(self._recent) - _ZERO_CELSIUS)


if sys.platform == "win32":
    import pywintypes
    import win32pdh

    _pdh: Any = win32pdh

    class Zones:
        def __init__(self) -> None:
            self._query = _pdh.OpenQuery()
            try:
                self._counter = _pdh.AddEnglishCounter(self._query, _COUNTER)
            except pywintypes.error:
                self._counter = None

        def kelvins(self) -> dict[str, float]:
            if self._counter is None:
                return {}
            try:
                _pdh.CollectQueryData(self._query)
                return dict(_pdh.GetFormattedCounterArray(self._counter, _pdh.PDH_FMT_DOUBLE))
            except pywintypes.error:
                return {}

        def close(self) -> None:
            _pdh.CloseQuery(self._query)
