"""Game controllers, through XInput. Windows does not count them as input."""

import ctypes
import struct
import sys
from typing import NamedTuple

_PORTS = range(4)
_STATE = struct.Struct("<4xHBBhhhh")
# Asking an empty port is slow, so Microsoft advises doing that only every few seconds.
_SEARCH_SECONDS = 5
# A quarter of the way from rest to the end. Worn sticks wander by a tenth or so.
_DEAD_ZONES = (0, 64, 64, 8192, 8192, 8192, 8192)


class Pad(NamedTuple):
    buttons: int = 0
    left_trigger: int = 0
    right_trigger: int = 0
    left_x: int = 0
    left_y: int = 0
    right_x: int = 0
    right_y: int = 0

    def moved_from(self, rest: "Pad") -> bool:
        return any(abs(now - then) > zone for now, then, zone in zip(self, rest, _DEAD_ZONES, strict=True))


class Gamepads:
    def __init__(self) -> None:
        self.resting: dict[int, Pad] = {}
        self._search_at = 0.0

    def find(self, now: float) -> None:
        if now >= self._search_at:
            self._search_at = now + _SEARCH_SECONDS
            self.resting |= {port: pad for port in _PORTS if port not in self.resting and (pad := _read(port))}

    def were_used(self) -> bool:
        used = False
        for port, rest in list(self.resting.items()):
            if (pad := _read(port)) is None:
                del self.resting[port]
            elif pad.moved_from(rest):
                self.resting[port], used = pad, True
        return used


def _read(port: int) -> Pad | None:
    if sys.platform == "win32":
        state = ctypes.create_string_buffer(_STATE.size)
        try:
            if ctypes.windll.xinput1_4.XInputGetState(port, state) == 0:
                return Pad(*_STATE.unpack(state.raw))
        except (OSError, AttributeError):  # Server Core has no XInput. Which error says so varies with Python.
            pass
    return None
