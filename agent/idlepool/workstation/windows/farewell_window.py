"""A window that is never shown: Windows tells of sleep, shutdown and sign-out only to top-level windows."""

import ctypes
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import wintypes
from typing import Any, Literal

assert sys.platform == "win32"

import pywintypes
import win32con
import win32gui

GoingDown = Literal["", "sleep", "shutdown"]

TITLE = "idlepool is sending jobs away"
_FIRST_OF_ALL_PROGRAMS = 0x3FF
_ONLY_THIS_PROGRAM = 0x1
"""ENDSESSION_CLOSEAPP: an installer wants our files, and the machine stays up."""
_POWER_EVENTS: dict[int, GoingDown] = {
    win32con.PBT_APMSUSPEND: "sleep",
    win32con.PBT_APMRESUMESUSPEND: "",
    win32con.PBT_APMRESUMEAUTOMATIC: "",
}

_gui: Any = win32gui


class FarewellWindow:
    def __init__(self, announce: Callable[[GoingDown], None]) -> None:
        """Windows waits, within limits, for as long as `announce` takes."""
        self._announce = announce
        self._window = 0
        self._closed = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="conditions-window", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._window:
            with suppress(pywintypes.error):
                _gui.PostMessage(self._window, win32con.WM_APP, 0, 0)

    def _run(self) -> None:
        # Otherwise Windows might end a job before telling its agent, and the job would seem to have failed.
        ctypes.windll.kernel32.SetProcessShutdownParameters(_FIRST_OF_ALL_PROGRAMS, 0)
        kind = _gui.WNDCLASS()
        kind.lpszClassName, kind.lpfnWndProc = f"idlepool-farewell-{id(self)}", self._handle
        atom = _gui.RegisterClass(kind)
        self._window = _gui.CreateWindow(atom, TITLE, 0, 0, 0, 0, 0, 0, 0, 0, None)
        # A machine with Modern Standby tells only those who have asked.
        user = ctypes.WinDLL("user32")
        user.RegisterSuspendResumeNotification.restype = wintypes.HANDLE
        subscription = user.RegisterSuspendResumeNotification(wintypes.HANDLE(self._window), 0)
        if not self._closed:
            _gui.PumpMessages()
        user.UnregisterSuspendResumeNotification(wintypes.HANDLE(subscription))
        _gui.DestroyWindow(self._window)
        _gui.UnregisterClass(atom, None)

    def _handle(self, window: int, message: int, first: int, second: int) -> int:
        match message:
            case win32con.WM_QUERYENDSESSION:
                self._announce("shutdown")
            case win32con.WM_ENDSESSION:
                self._announce("shutdown" if first and not second & _ONLY_THIS_PROGRAM else "")
                return 0
            case win32con.WM_POWERBROADCAST if first in _POWER_EVENTS:
                self._announce(_POWER_EVENTS[first])
            case win32con.WM_APP if self._closed:
                _gui.PostQuitMessage(0)
            case win32con.WM_CLOSE:
                pass
            case _:
                return int(_gui.DefWindowProc(window, message, first, second))
        return True
