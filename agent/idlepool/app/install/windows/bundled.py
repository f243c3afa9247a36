"""The setup program's steps around `idlepool install` and `uninstall`: `stop`, `settle` or `withdraw`, and a scope.

A later version's setup program runs this version's `stop`, so its command line must not change.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

import psutil
import pywintypes
import win32api
import win32con

from idlepool.app.install import processes, windows
from idlepool.app.install.plan import Plan, Scope
from idlepool.app.install.windows import registry
from idlepool.errors import UserError
from idlepool.relaunch import own_command

_FOLDER = Path(sys.executable).parent
_LONGEST_PATH = 32767


def _take_step(step: str, scope: Scope) -> None:
    # A manager that was installed from another copy of idlepool is none of our business.
    has_manager = Path(windows.installed_command("manager", scope).lstrip('"')).is_relative_to(_FOLDER)
    if step == "stop":
        windows.stop("agent", scope)
        if has_manager:
            windows.stop("manager", scope)
        _end_the_rest()
    elif step == "settle":
        registry.set_on_path(scope, _FOLDER, wanted=True)
        if has_manager:
            windows.install(Plan("manager", scope, invite=None, preset=None, start_now=True, program=own_command()))
    else:
        if has_manager:
            windows.uninstall("manager", scope, purge=False)
        _end_the_rest()
        registry.set_on_path(scope, _FOLDER, wanted=False)


def _end_the_rest() -> None:
    """Shadows and commands hold the files open. Each can be ended at any moment without loss."""
    programs, found = (_FOLDER / "idlepool.exe", _FOLDER / "idlepoolw.exe"), []
    for process in psutil.process_iter():
        with suppress(pywintypes.error):
            if process.pid != os.getpid() and _program_of(process.pid) in programs:
                found.append(process)
    processes.end(found)


def _program_of(pid: int) -> Path:
    """psutil's `exe` rests on an undocumented call, which wine lacks."""
    process = win32api.OpenProcess(win32con.PROCESS_QUERY_LIMITED_INFORMATION, False, pid)
    name = ctypes.create_unicode_buffer(_LONGEST_PATH)
    room = ctypes.byref(ctypes.c_ulong(_LONGEST_PATH))
    ctypes.windll.kernel32.QueryFullProcessImageNameW(ctypes.c_void_p(int(process)), 0, name, room)
    return Path(name.value)


if __name__ == "__main__":
    try:
        _take_step(sys.argv[1], "system" if sys.argv[2] == "system" else "user")
    except UserError as obstacle:
        sys.exit(f"idlepool: {obstacle}")
