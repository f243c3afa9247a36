"""Asks a job to stop, in the two ways that Windows has: a key press on its consoles, and closing its windows.

Either works only from the same console or desktop, so this module runs as a short program there.
"""

import ctypes
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from subprocess import list2cmdline

assert sys.platform == "win32"

import _winapi

import pywintypes
import win32con
import win32gui
import win32process

from idlepool import relaunch
from idlepool.workstation.windows.sandbox import native
from idlepool.workstation.windows.sandbox.command import Command
from idlepool.workstation.windows.sandbox.job_object import JobObject
from idlepool.workstation.windows.sandbox.spawning import Identity, spawn

log = logging.getLogger(__name__)

_PATIENCE_MS = 30_000
_MEMORY_KIB, _PROCESSES = 1 << 20, 16
_MOST_PIDS = 2000
_SIGINT = 2


def ask_to_stop(signal: int, pids: Sequence[int], desktop: str) -> None:
    """Blocks until it has asked."""
    argv = relaunch.module_command(__name__, str(signal), *map(str, pids[:_MOST_PIDS]))
    command = Command(argv[0], list2cmdline(argv), {})
    try:
        with (
            native.os_errors(),
            open(os.devnull, "r+b") as nothing,
            closing(JobObject(_MEMORY_KIB, _PROCESSES, idle=False, ui_limits=False)) as own,
        ):
            streams, folder = [nothing.fileno()] * 3, Path(argv[0]).parent
            with spawn(command, os.environ, folder, streams, desktop=desktop, job=int(own), identity=Identity()) as it:
                it.resume()
                _winapi.WaitForSingleObject(it.handle, _PATIENCE_MS)
    except OSError as failure:
        log.warning("Could not ask a job to stop: %s", failure)


def main() -> None:
    signal, pids = int(sys.argv[1]), set(map(int, sys.argv[2:]))
    _close_windows(pids)
    kernel32 = ctypes.WinDLL("kernel32")
    ignore = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(lambda event: True)
    while pids:
        kernel32.FreeConsole()
        if kernel32.AttachConsole(pids.pop()):
            kernel32.SetConsoleCtrlHandler(ignore, True)  # Attaching clears the handlers.
            sharing = (ctypes.c_uint32 * _MOST_PIDS)()
            pids -= set(sharing[: kernel32.GetConsoleProcessList(sharing, _MOST_PIDS)])
            if signal == _SIGINT or not kernel32.GenerateConsoleCtrlEvent(win32con.CTRL_BREAK_EVENT, 0):
                kernel32.GenerateConsoleCtrlEvent(win32con.CTRL_C_EVENT, 0)
    kernel32.FreeConsole()


def _close_windows(pids: set[int]) -> None:
    windows: list[int] = []
    with suppress(pywintypes.error):
        win32gui.EnumWindows(lambda window, _: windows.append(window), None)
    for window in windows:
        with suppress(pywintypes.error):
            # Closing a console's own window would end its programs within seconds.
            is_console = win32gui.GetClassName(window) == "ConsoleWindowClass"
            if not is_console and win32process.GetWindowThreadProcessId(window)[1] in pids:
                win32gui.PostMessage(window, win32con.WM_CLOSE, 0, 0)


if __name__ == "__main__":
    main()
