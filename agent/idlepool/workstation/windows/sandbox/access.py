"""Who may touch a job's folders."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import win32api
import win32con
import win32file
import win32security

from idlepool.workstation.windows.sandbox import names, native

_security: Any = win32security  # Its type stubs are wrong in many places.
DACL, _LABEL, _PROTECTED = 0x4, 0x10, -0x80000000
LOW_INTEGRITY = "S:(ML;OICI;NW;;;LW)"
_MODIFY_AND_DELETE_CHILDREN = 0x1301FF
_READ_AND_EXECUTE = 0x1200A9
_OWNER_MAY_NOT_CHANGE_PERMISSIONS = "(A;OICI;RC;;;OW)"  # Jobs run under the account that owns the files.
_READ_ATTRIBUTES = 0x80  # Whoever may list a folder has it for all that is in there.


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
    _protect(folder, private())


def hand_over(folder: Path, sid: str) -> None:
    """With all that is in it."""
    _open_to_jobs(folder, _allow(_MODIFY_AND_DELETE_CHILDREN, sid))


def hand_over_to_build(folder: Path, software: Path) -> None:
    """Only the first step changes anything. All that is made there inherits it, so no later launch walks the tree."""
    writers, readers = (names.software_sids(software, writable=writable) for writable in (True, False))
    if writers.capability not in _permissions_of(folder):
        entries = _allow(_MODIFY_AND_DELETE_CHILDREN, *writers) + _allow(_READ_AND_EXECUTE, *readers)
        _open_to_jobs(folder, entries + _OWNER_MAY_NOT_CHANGE_PERMISSIONS)


def take_back(path: str) -> None:
    """Resets the permissions of one file or folder, as its owner may unless they name OWNER RIGHTS."""
    with native.opened_with_only(win32con.WRITE_DAC | _READ_ATTRIBUTES, path) as handle:
        # A running job may have swapped a folder on the way for a junction.
        if win32file.GetFinalPathNameByHandle(handle, 0).lower() == path.lower():
            _security.SetKernelObjectSecurity(handle, DACL, descriptor(private().replace("OICI;GA", ";FA")))


@contextmanager
def opened(path: str, rights: int) -> Iterator[Any]:
    """A file, a folder, or a link itself."""
    flags = win32file.FILE_FLAG_BACKUP_SEMANTICS | win32file.FILE_FLAG_OPEN_REPARSE_POINT
    handle = win32file.CreateFile(path, rights, native.SHARE_ALL, None, win32con.OPEN_EXISTING, flags, None)
    try:
        yield handle
    finally:
        handle.Close()


def _allow(rights: int, *sids: str) -> str:
    return "".join(f"(A;OICI;{rights:#x};;;{sid})" for sid in sids)


def _permissions_of(folder: Path) -> str:
    with opened(str(folder), win32con.READ_CONTROL) as handle:
        found = _security.GetKernelObjectSecurity(handle, DACL)
    return str(_security.ConvertSecurityDescriptorToStringSecurityDescriptor(found, _security.SDDL_REVISION_1, DACL))


def _open_to_jobs(folder: Path, entries: str) -> None:
    _protect(folder, private() + entries)
    label = descriptor(LOW_INTEGRITY).GetSecurityDescriptorSacl()
    with opened(str(folder), win32con.GENERIC_READ | win32con.WRITE_OWNER) as handle:
        _security.SetSecurityInfo(handle, win32security.SE_FILE_OBJECT, _LABEL, None, None, None, label)


def _protect(folder: Path, sddl: str) -> None:
    entries, kind = descriptor(sddl).GetSecurityDescriptorDacl(), win32security.SE_FILE_OBJECT
    _security.SetNamedSecurityInfo(str(folder), kind, DACL | _PROTECTED, None, None, entries, None)
