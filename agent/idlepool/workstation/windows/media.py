"""Films, presentations and calls, which keep the owner at the screen with no key pressed."""

import ctypes
import sys
import winreg
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

assert sys.platform == "win32"

import psutil

from idlepool.workstation.windows.power import display_is_required

# Not QUNS_BUSY, which any window that fills the screen sets, even one that was left there for the night.
_EXCLUSIVE_GAME, _PRESENTATION_MODE = 3, 4
# Where Windows keeps what its microphone and camera indicators show. Microsoft does not document it.
CONSENT_STORE = r"Software\Microsoft\Windows\CurrentVersion\CapabilityAccessManager\ConsentStore"
_SECONDS_FROM_1601_TO_1970 = 11_644_473_600


def is_showing() -> bool:
    state = ctypes.c_int()
    ctypes.windll.shell32.SHQueryUserNotificationState(ctypes.byref(state))
    return state.value in (_EXCLUSIVE_GAME, _PRESENTATION_MODE) or bool(display_is_required())


def recording_apps() -> list[str]:
    """Store apps that have the microphone or the camera."""
    return [app for device in ("microphone", "webcam") for app in _holders(device)]


def recording_programs() -> tuple[str, ...]:
    """The same for ordinary programs, by path. One that crashed stays listed."""
    devices = (r"microphone\NonPackaged", r"webcam\NonPackaged")
    return tuple(path.replace("#", "\\") for device in devices for path in _holders(device))


def _holders(device: str) -> Iterator[str]:
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, rf"{CONSENT_STORE}\{device}") as users:
        for index in count():
            name = winreg.EnumKey(users, index)
            with suppress(OSError), winreg.OpenKey(users, name) as user:
                if winreg.QueryValueEx(user, "LastUsedTimeStop")[0] == 0:
                    began = winreg.QueryValueEx(user, "LastUsedTimeStart")[0] / 1e7 - _SECONDS_FROM_1601_TO_1970
                    if began > psutil.boot_time():
                        yield name
