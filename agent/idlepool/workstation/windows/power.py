"""Windows' power manager: the battery, requests to stay awake, and the sleep timers."""

import ctypes
import struct
import sys
import uuid
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

from idlepool.workstation.conditions.battery import Charge

_CAPABILITIES = 4, struct.Struct("<2x?28x?44x")
"""SYSTEM_POWER_CAPABILITIES: LidPresent and BatteriesAreShortTerm."""
_HIBERNATION = 4, struct.Struct("<8x?67x")
"""The same: HiberFilePresent."""
_BATTERY_STATE = 5, struct.Struct("<??x?4xIIi12x")
_EXECUTION_STATE = 16, struct.Struct("<I")
_SYSTEM_REQUIRED, _DISPLAY_REQUIRED, _CONTINUOUS = 0x1, 0x2, 0x80000000
_UNKNOWN_RATE = -0x80000000

_SLEEP_SETTINGS = uuid.UUID("238c9fa8-0aad-41ed-83f4-97be242c8f20")
_TIMERS = uuid.UUID("29f6c1db-86da-48c5-9fdb-f2b67b1f44da"), uuid.UUID("9d7815a6-7ee4-497e-8888-515a05f02364")
"""Sleep after, and hibernate after."""


def has_lid() -> bool:
    return bool((_ask(*_CAPABILITIES) or [False])[0])


def read_charge() -> Charge | None:
    """None on a machine with no battery of its own. A short-term one is a UPS."""
    plugged_in, present, discharging, full, left, milliwatts = _ask(*_BATTERY_STATE) or [0] * 6
    if not present or not full or (_ask(*_CAPABILITIES) or [False])[-1]:
        return None
    watts = abs(milliwatts) / 1000 if discharging and milliwatts != _UNKNOWN_RATE else 0.0
    return Charge(min(100 * left / full, 100), bool(plugged_in), watts)


def display_is_required() -> bool | None:
    """Whether any program keeps the display on. None if Windows does not tell."""
    state = _ask(*_EXECUTION_STATE)
    return None if state is None else bool(state[0] & _DISPLAY_REQUIRED)


def hold_awake(awake: bool) -> bool:
    """Whether it worked. The request is the calling thread's: no other can undo it, and it ends with that thread."""
    flags = _CONTINUOUS | (_SYSTEM_REQUIRED if awake else 0)
    return bool(ctypes.windll.kernel32.SetThreadExecutionState(wintypes.DWORD(flags)))


def sleep_timer_seconds() -> int | None:
    """On mains, until sleep or hibernation. 0 is never, and None that Windows does not tell."""
    power, scheme = ctypes.windll.powrprof, ctypes.c_void_p()
    if power.PowerGetActiveScheme(None, ctypes.byref(scheme)):
        return None
    timers, seconds = [], wintypes.DWORD()
    # A plan keeps its hibernation timer even where hibernation is off.
    for timer in _TIMERS[:1] if _ask(*_HIBERNATION) == (False,) else _TIMERS:
        if not power.PowerReadACValueIndex(
            None, scheme, _SLEEP_SETTINGS.bytes_le, timer.bytes_le, ctypes.byref(seconds)
        ):
            timers.append(seconds.value)
    ctypes.windll.kernel32.LocalFree(scheme)
    return min(filter(None, timers), default=0) if timers else None


def _ask(level: int, layout: struct.Struct) -> tuple[Any, ...] | None:
    answer = ctypes.create_string_buffer(layout.size)
    failed = ctypes.windll.powrprof.CallNtPowerInformation(level, None, 0, answer, layout.size)
    return None if failed else layout.unpack(answer.raw)
