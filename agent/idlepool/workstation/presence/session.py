"""Which screen, if any, shows this machine's owner."""

import socket
from collections.abc import Mapping

from idlepool.workstation.presence.screen import WAYLAND_FAULT, WITHOUT_A_SCREEN, Screen, ScreenFault


def screen_of_session(environment: Mapping[str, str]) -> Screen:
    if environment.get("WAYLAND_DISPLAY") or environment.get("XDG_SESSION_TYPE") == "wayland":
        return _NoScreen(WAYLAND_FAULT)
    display = environment.get("DISPLAY")
    if not display:
        return _NoScreen(f"No screen was found (DISPLAY is not set). {WITHOUT_A_SCREEN}")
    host, colon, number = display.rpartition(":")
    if not colon or host not in ("", "unix", "unix/") or not number.replace(".", "", 1).isdecimal():
        # With `ssh -X`, for one, the idle time would be that of someone else's desk.
        return _NoScreen(f"DISPLAY={display} is not a screen of this machine. {WITHOUT_A_SCREEN}")

    from idlepool.workstation.presence.x11 import X11Screen

    return X11Screen(f":{number}")


class _NoScreen:
    def __init__(self, fault: str) -> None:
        self._fault = fault

    def connect(self) -> None:
        raise ScreenFault(self._fault)

    def idle_seconds(self) -> float:
        raise ScreenFault(self._fault)

    def set_alarm(self, armed: bool) -> None:
        raise ScreenFault(self._fault)

    def await_input(self, bell: socket.socket) -> bool:
        raise ScreenFault(self._fault)

    def interrupt(self) -> None:
        pass

    def disconnect(self) -> None:
        pass
