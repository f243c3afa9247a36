"""A desktop for one job, which keeps its windows and messages apart from the owner's."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes.wintypes import BOOL, DWORD, HANDLE
from typing import Any

assert sys.platform == "win32"

import win32con
import win32security
import win32service

from idlepool.workstation.windows.sandbox import access, native

_security: Any = win32security
_stations: Any = win32service
_USE_DESKTOP = 0x200C7  # Read, write and enumerate objects, and create windows and menus. No hooks, no switching.
_USE_STATION = 0x20063  # What user32 asks for when it loads. The job object withholds atoms and logging off.
_HEAP_KIB = 768  # As a service's. At an interactive desktop's size, a machine with many slots would run out.
_STATION_LOCK = threading.Lock()


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", ctypes.c_char_p), ("is_inherited", BOOL))


@contextmanager
def own_desktop(name: str, sid: str | None) -> Iterator[str]:
    """Yields its full name. It is on the agent's window station, which for a service admits nobody else until told."""
    for_the_job = f"(A;;{_USE_DESKTOP:#x};;;{sid}){access.LOW_INTEGRITY}" if sid else ""
    with ExitStack() as stack:
        station = _stations.GetProcessWindowStation()
        stack.callback(station.Detach)
        station_name = _stations.GetUserObjectInformation(station, win32con.UOI_NAME)
        stack.callback(native.CloseDesktop, _create(name, (access.private() + for_the_job).replace("OICI", "")))
        if sid and station_name.lower() != "winsta0":
            _admit(station, sid, _USE_STATION)
            stack.callback(_admit, station, sid, 0)
        yield f"{station_name}\\{name}"


def _create(name: str, sddl: str) -> int:
    attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), bytes(access.descriptor(sddl)), False)
    user32 = ctypes.WinDLL("user32.dll", use_last_error=True)
    create, more = user32.CreateDesktopW, []
    if hasattr(user32, "CreateDesktopExW"):  # Wine lacks it.
        create, more = user32.CreateDesktopExW, [_HEAP_KIB, None]
    create.restype = HANDLE
    before = native.GetThreadDesktop(threading.get_native_id())
    desktop: int = create(name, None, None, 0, win32con.GENERIC_ALL, ctypes.byref(attributes), *more)
    native.check(desktop)
    native.SetThreadDesktop(before)  # Creating one may move the thread onto it.
    return desktop


def _admit(station: Any, sid: str, rights: int) -> None:
    """In place of whatever rights it had."""
    whom = _security.ConvertStringSidToSid(sid)
    with _STATION_LOCK:
        security = _security.GetUserObjectSecurity(station, access.DACL)
        if (entries := security.GetSecurityDescriptorDacl()) is None:
            return  # It is open to all.
        for index in reversed(range(entries.GetAceCount())):
            if entries.GetAce(index)[-1] == whom:
                entries.DeleteAce(index)
        if rights:
            entries.AddAccessAllowedAce(win32security.ACL_REVISION, rights, whom)
        security.SetSecurityDescriptorDacl(True, entries, False)
        _security.SetUserObjectSecurity(station, access.DACL, security)
