"""Who may touch a job's folders, and the desktop that keeps its windows and messages from the owner's."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import pywintypes
import win32api
import win32con
import win32file
import win32security
import win32service

_security: Any = win32security  # The type stubs of these two are wrong in many places.
_stations: Any = win32service
_DACL, _LABEL, _PROTECTED = 0x4, 0x10, -0x80000000
_LOW_INTEGRITY = "S:(ML;OICI;NW;;;LW)"
_MODIFY_AND_DELETE_CHILDREN = 0x1301FF
_USE_DESKTOP = 0x200C7  # Read, write and enumerate objects, and create windows and menus. No hooks, no switching.
_USE_STATION = 0x20063  # What user32 asks for when it loads. The job object withholds atoms and logging off.
_STATION_LOCK = threading.Lock()


@cache
def agents_sid() -> str:
    token = _security.OpenProcessToken(win32api.GetCurrentProcess(), win32con.TOKEN_QUERY)
    return str(_security.ConvertSidToStringSid(_security.GetTokenInformation(token, win32security.TokenUser)[0]))


def descriptor(sddl: str) -> Any:
    return _security.ConvertStringSecurityDescriptorToSecurityDescriptor(sddl, win32security.SDDL_REVISION_1)


def private() -> str:
    """In SDDL: for the agent, the system and administrators alone."""
    return "D:P" + "".join(f"(A;OICI;GA;;;{sid})" for sid in (agents_sid(), "SY", "BA"))


def make_private(folder: Path) -> None:
    _protect(folder, _DACL, private())


def hand_over(folder: Path, sid: str) -> None:
    """With all that is in it."""
    _protect(folder, _DACL | _LABEL, f"{private()}(A;OICI;{_MODIFY_AND_DELETE_CHILDREN:#x};;;{sid}){_LOW_INTEGRITY}")


def take_back(path: str) -> None:
    """Resets the permissions of one file or folder, as its owner always may. A link is not followed."""
    flags = win32file.FILE_FLAG_BACKUP_SEMANTICS | win32file.FILE_FLAG_OPEN_REPARSE_POINT
    handle = win32file.CreateFile(path, win32con.WRITE_DAC, 7, None, win32con.OPEN_EXISTING, flags, None)
    try:
        _security.SetKernelObjectSecurity(handle, _DACL, descriptor(private().replace("OICI;GA", ";FA")))
    finally:
        handle.Close()


def _protect(folder: Path, parts: int, sddl: str) -> None:
    wanted = descriptor(sddl)
    lists = wanted.GetSecurityDescriptorDacl(), wanted.GetSecurityDescriptorSacl()
    _security.SetNamedSecurityInfo(str(folder), win32security.SE_FILE_OBJECT, parts | _PROTECTED, None, None, *lists)


@contextmanager
def own_desktop(name: str, sid: str | None) -> Iterator[str]:
    """Yields its full name. It is on the agent's window station, which for a service admits nobody else until told."""
    station = _stations.GetProcessWindowStation()
    attributes: Any = pywintypes.SECURITY_ATTRIBUTES()
    attributes.bInheritHandle = False
    for_the_job = f"(A;;{_USE_DESKTOP:#x};;;{sid}){_LOW_INTEGRITY}" if sid else ""
    attributes.SECURITY_DESCRIPTOR = descriptor((private() + for_the_job).replace("OICI", ""))
    desktop = _stations.CreateDesktop(name, 0, win32con.GENERIC_ALL, attributes)
    try:
        if sid:
            _admit(station, sid, _USE_STATION)
        yield f"{_stations.GetUserObjectInformation(station, win32con.UOI_NAME)}\\{name}"
    finally:
        desktop.CloseDesktop()
        if sid:
            _admit(station, sid, 0)
        station.Detach()


def _admit(station: Any, sid: str, rights: int) -> None:
    """In place of whatever rights it had."""
    whom = _security.ConvertStringSidToSid(sid)
    with _STATION_LOCK:
        security = _security.GetUserObjectSecurity(station, _DACL)
        if (entries := security.GetSecurityDescriptorDacl()) is None:
            return  # It is open to all.
        for index in reversed(range(entries.GetAceCount())):
            if entries.GetAce(index)[-1] == whom:
                entries.DeleteAce(index)
        if rights:
            entries.AddAccessAllowedAce(win32security.ACL_REVISION, rights, whom)
        security.SetSecurityDescriptorDacl(True, entries, False)
        _security.SetUserObjectSecurity(station, _DACL, security)
