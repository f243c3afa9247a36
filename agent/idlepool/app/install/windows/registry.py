"""What Windows reads at each login: the programs to start, and the PATH."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import winreg

import pywintypes
import win32con
import win32gui

from idlepool.app.install.plan import Scope

_HIVES = {"user": winreg.HKEY_CURRENT_USER, "system": winreg.HKEY_LOCAL_MACHINE}
_RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
_ENVIRONMENT = {"user": "Environment", "system": r"System\CurrentControlSet\Control\Session Manager\Environment"}


def start_at_login(scope: Scope, name: str, command: list[str]) -> None:
    with winreg.CreateKey(_HIVES[scope], _RUN) as key:
        winreg.SetValueEx(key, name, 0, winreg.REG_SZ, subprocess.list2cmdline(command))


def started_at_login(scope: Scope, name: str) -> str:
    return _read(scope, _RUN, name)[0]


def forget_at_login(scope: Scope, name: str) -> None:
    with winreg.CreateKey(_HIVES[scope], _RUN) as key, suppress(FileNotFoundError):
        winreg.DeleteValue(key, name)


def set_on_path(scope: Scope, folder: Path, wanted: bool) -> None:
    """Every other entry stays as it was written."""
    path, kind = _read(scope, _ENVIRONMENT[scope], "Path")
    entries = path.split(";") if path else []
    if wanted == (folder in map(Path, entries)):
        return
    entries = [*entries, str(folder)] if wanted else [entry for entry in entries if Path(entry) != folder]
    with winreg.CreateKey(_HIVES[scope], _ENVIRONMENT[scope]) as key:
        winreg.SetValueEx(key, "Path", 0, kind, ";".join(entries))
    with suppress(pywintypes.error):  # Then Explorer learns of it at the next login.
        news: tuple[int, int, Any] = (win32con.WM_SETTINGCHANGE, 0, "Environment")
        win32gui.SendMessageTimeout(win32con.HWND_BROADCAST, *news, win32con.SMTO_ABORTIFHUNG, 1000)


def _read(scope: Scope, key_name: str, name: str) -> tuple[str, int]:
    with suppress(FileNotFoundError), winreg.OpenKey(_HIVES[scope], key_name) as key:
        return winreg.QueryValueEx(key, name)
    return "", winreg.REG_EXPAND_SZ
