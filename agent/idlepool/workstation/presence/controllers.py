"""Game controllers, which no desktop counts as input.

Only the kernel's joystick devices are opened: desktops let their user read them, and no keyboard's keys show there.
"""

import os
import struct
import sys
from contextlib import suppress

assert sys.platform == "linux"

DEVICES = "/dev/input"
_EVENT = struct.Struct("=4xhBB")
_BUTTON, _STATE_AT_OPENING = 0x01, 0x80
# A quarter of the way from a stick's centre to its edge. Worn sticks wander by a tenth or so.
_DEAD_ZONE = 8192


class Controller:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._resting: dict[tuple[int, int], int] = {}

    def fileno(self) -> int:
        return self._descriptor

    def was_used(self) -> bool:
        """Movement is measured from where a control last came to rest, since triggers and pedals rest at one end."""
        try:
            data = os.read(self._descriptor, _EVENT.size * 512)
        except BlockingIOError:
            return False
        if not data:
            raise ConnectionResetError
        used = False
        for value, kind, number in _EVENT.iter_unpack(data):
            control = kind & ~_STATE_AT_OPENING, number
            resting = self._resting.setdefault(control, value if kind & _STATE_AT_OPENING else 0)
            if abs(value - resting) > (0 if kind & _BUTTON else _DEAD_ZONE):
                self._resting[control], used = value, True
        return used


class Controllers:
    def __init__(self) -> None:
        self.open: dict[str, Controller] = {}
        self.unreadable: list[str] = []
        self._listed_at = 0

    def find(self) -> None:
        """A new device is readable only once udev has seen to it, so those that refused are tried again."""
        with suppress(OSError):
            changed_at = os.stat(DEVICES).st_mtime_ns
            if changed_at != self._listed_at or self.unreadable:
                self._listed_at, self.unreadable = changed_at, []
                for path in {f"{DEVICES}/{name}" for name in os.listdir(DEVICES) if name[:2] == "js"} - set(self.open):
                    try:
                        self.open[path] = Controller(path)
                    except OSError:
                        self.unreadable.append(path)

    def were_used(self) -> bool:
        used = False
        for path, controller in list(self.open.items()):
            try:
                used |= controller.was_used()
            except OSError:
                os.close(self.open.pop(path).fileno())
                self._listed_at = 0
        return used

    def close(self) -> None:
        self._listed_at = 0
        while self.open:
            os.close(self.open.popitem()[1].fileno())
