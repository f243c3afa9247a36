"""Which screen, if any, shows this machine's owner."""

import os
import socket
import sys
from collections.abc import Mapping
from typing import Any

assert sys.platform == "linux"

from idlepool.workstation.presence.screen import WITHOUT_A_SCREEN, NoIdleSource, Screen, ScreenFault


def screen_of_session(environment: Mapping[str, str]) -> Screen:
    if environment.get("WAYLAND_DISPLAY") or environment.get("XDG_SESSION_TYPE") == "wayland":
        return _wayland_screen(environment)
    display = environment.get("DISPLAY")
    if not display:
        return _NoScreen(f"No screen was found (DISPLAY is not set). {WITHOUT_A_SCREEN}")
    host, colon, number = display.rpartition(":")
    if not colon or host not in ("", "unix", "unix/") or not number.replace(".", "", 1).isdecimal():
        # With `ssh -X`, for one, the idle time would be that of someone else's desk.
        return _NoScreen(f"DISPLAY={display} is not a screen of this machine. {WITHOUT_A_SCREEN}")

    from idlepool.workstation.presence.x11 import X11Screen

    return X11Screen(f":{number}")


def _wayland_screen(environment: Mapping[str, str]) -> Screen:
    from idlepool.workstation.presence.bus import session_bus_address
    from idlepool.workstation.presence.mutter import MutterScreen
    from idlepool.workstation.presence.wayland import WaylandScreen

    path = os.path.join(environment.get("XDG_RUNTIME_DIR", ""), environment.get("WAYLAND_DISPLAY") or "wayland-0")
    if not os.path.isabs(path):
        return _NoScreen(f"The Wayland screen cannot be found (XDG_RUNTIME_DIR is not set). {WITHOUT_A_SCREEN}")
    return _EitherScreen(WaylandScreen(path), MutterScreen(session_bus_address(environment)))


class _EitherScreen:
    """The compositor itself says which it is: XDG_CURRENT_DESKTOP is often missing or left from another login."""

    def __init__(self, first: Screen, second: Screen) -> None:
        self._first, self._second = first, second
        self._chosen = first

    def connect(self) -> None:
        self._chosen = self._first
        try:
            self._first.connect()
        except NoIdleSource:
            self._first.disconnect()
            self._chosen = self._second
            self._second.connect()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chosen, name)


class _NoScreen:
    source = ""
    sees_inhibitors = kept_awake = False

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
