"""Sessions as Remote Desktop Services lists them. It runs on every edition, and knows the local ones too."""

import ctypes
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

import pywintypes
import win32ts

from idlepool.workstation.windows.session_states import Session

_SESSION_INFO_EX = 25
_LOCKED = 0


class _Details(ctypes.Structure):
    """WTSINFOEX_LEVEL1_W, as far as it is needed."""

    _fields_ = (
        ("id", wintypes.ULONG),
        ("state", ctypes.c_int),
        ("flags", wintypes.LONG),
        ("station", wintypes.WCHAR * 33),
        ("user", wintypes.WCHAR * 21),
        ("domain", wintypes.WCHAR * 18),
        ("logon_time", wintypes.LARGE_INTEGER),
    )


class _Info(ctypes.Structure):
    _fields_ = (("level", wintypes.DWORD), ("details", _Details))


def own_session_id() -> int:
    return int(win32ts.ProcessIdToSessionId(os.getpid()))  # type: ignore[no-untyped-call]


def list_sessions() -> list[Session]:
    listed = win32ts.WTSEnumerateSessions(win32ts.WTS_CURRENT_SERVER_HANDLE)
    sessions = [Session(int(each["SessionId"]), int(each["State"])) for each in listed]
    return [_named(session_details(session.id) or session) for session in sessions]


def session_details(number: int) -> Session | None:
    """With no names. None if Windows does not tell."""
    wts, info, size = ctypes.windll.wtsapi32, ctypes.POINTER(_Info)(), wintypes.DWORD()
    if not wts.WTSQuerySessionInformationW(None, number, _SESSION_INFO_EX, ctypes.byref(info), ctypes.byref(size)):
        return None
    try:
        details = info.contents.details
        return Session(number, details.state, locked=details.flags == _LOCKED, began=details.logon_time)
    finally:
        wts.WTSFreeMemory(info)


def _named(session: Session) -> Session:
    """The names among the details are cut to 20 characters."""
    try:
        user, domain = (
            win32ts.WTSQuerySessionInformation(win32ts.WTS_CURRENT_SERVER_HANDLE, session.id, question)
            for question in (win32ts.WTSUserName, win32ts.WTSDomainName)
        )
    except pywintypes.error:
        # Someone may well be at a session that this account may not ask about.
        return session._replace(user="another account" if session.state == win32ts.WTSActive else "")
    return session._replace(user=user, domain=domain)
