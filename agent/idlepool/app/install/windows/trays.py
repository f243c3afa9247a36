"""Starting the tray in logins that began before the install. It must run as their owner, and never as administrator."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

assert sys.platform == "win32"

import pywintypes
import win32api
import win32con
import win32process
import win32profile
import win32security
import win32ts

_STARTUPINFO_BYTES = 104
_PROCESS_INFORMATION_HANDLES = 3

_sessions: Any = win32ts
_processes: Any = win32process


def start_in_logins(command: list[str]) -> bool:
    """Whether it started in any."""
    line = subprocess.list2cmdline(command)
    started = [_start_in(each["SessionId"], line) for each in _sessions.WTSEnumerateSessions() if each["SessionId"]]
    if not any(started) and _sessions.ProcessIdToSessionId(os.getpid()):
        with suppress(pywintypes.error):
            return _start_here(line)
    return any(started)


def _start_in(session: int, line: str) -> bool:
    """Only SYSTEM may, which is what roll-out tools run as."""
    with suppress(pywintypes.error):
        token = win32ts.WTSQueryUserToken(session)
        startup = win32process.STARTUPINFO()
        startup.lpDesktop = r"winsta0\default"
        environment = win32profile.CreateEnvironmentBlock(token, False)
        how = (win32con.CREATE_UNICODE_ENVIRONMENT, environment, win32api.GetSystemDirectory(), startup)
        _processes.CreateProcessAsUser(token, None, line, None, None, False, *how)
        return True
    return False


def _start_here(line: str) -> bool:
    """As whoever owns this desktop's Explorer, who need not be the administrator that typed a password."""
    if not (shell := ctypes.windll.user32.GetShellWindow()):
        return False
    _, pid = win32process.GetWindowThreadProcessId(shell)
    explorer = win32api.OpenProcess(win32con.PROCESS_QUERY_LIMITED_INFORMATION, False, pid)
    its_token = win32security.OpenProcessToken(explorer, win32con.TOKEN_DUPLICATE)
    token = win32security.DuplicateTokenEx(
        its_token, win32security.SecurityImpersonation, win32con.MAXIMUM_ALLOWED, win32security.TokenPrimary
    )
    startup = (ctypes.c_uint32 * (_STARTUPINFO_BYTES // 4))(_STARTUPINFO_BYTES)
    started = (ctypes.c_void_p * _PROCESS_INFORMATION_HANDLES)()
    program = (None, ctypes.create_unicode_buffer(line), 0, None, win32api.GetSystemDirectory())
    create = ctypes.windll.advapi32.CreateProcessWithTokenW
    return bool(create(ctypes.c_void_p(int(token)), 0, *program, startup, started))
