"""Who owns, and who may open, a system install's folders in ProgramData."""

import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import pywintypes
import win32api
import win32file
import win32security

from idlepool.accounts import ADMINISTRATORS, LOCAL_SYSTEM, account_name, owner_of, this_account
from idlepool.errors import UserError

_READ = 0x1200A9


def claim(folder: Path, owner: str, *, others_may_read: bool = False) -> None:
    """Only the owner and administrators may change it. ProgramData would let any account add files."""
    rules = "".join(f"(A;OICI;FA;;;{each})" for each in dict.fromkeys((owner, LOCAL_SYSTEM, ADMINISTRATORS)))
    text = f"O:{owner}D:P{rules}{f'(A;OICI;{_READ:#x};;;AU)' if others_may_read else ''}"
    security = win32security.SECURITY_ATTRIBUTES()
    security.SECURITY_DESCRIPTOR = wanted = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        text, win32security.SDDL_REVISION_1
    )
    _allow_giving_away()
    if not folder.exists():
        win32file.CreateDirectory(str(folder), security)
        return
    maker = owner_of(folder)
    is_link = _is_link(folder)
    if is_link or maker not in (owner, LOCAL_SYSTEM, ADMINISTRATORS, this_account()):
        cause = "it is a link" if is_link else f"it belongs to {account_name(maker)}"
        raise UserError(f"a service cannot trust this folder: {cause}", file=folder, fix="Delete it, and try again.")
    parts = win32security.OWNER_SECURITY_INFORMATION | win32security.DACL_SECURITY_INFORMATION
    win32security.SetFileSecurity(str(folder), parts | win32security.PROTECTED_DACL_SECURITY_INFORMATION, wanted)


def pass_down(folder: Path, *, but: Path) -> None:
    """Give its contents the folder's own rules: a private file that an administrator wrote shuts the service out."""
    rules = win32security.GetFileSecurity(str(folder), win32security.DACL_SECURITY_INFORMATION)
    for path in folder.iterdir():
        with suppress(FileNotFoundError, pywintypes.error):  # A running agent's files come and go.
            if path != but and not _is_link(path):
                win32security.SetFileSecurity(str(path), win32security.DACL_SECURITY_INFORMATION, rules)
                if path.is_dir():
                    pass_down(path, but=but)


def _is_link(path: Path) -> bool:
    return bool(path.lstat().st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT)


def _allow_giving_away() -> None:
    """Administrators hold the privilege to make another account an owner, but it starts switched off."""
    access = win32security.TOKEN_ADJUST_PRIVILEGES | win32security.TOKEN_QUERY
    token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), access)
    privilege = win32security.LookupPrivilegeValue("", win32security.SE_RESTORE_NAME)
    wanted: Any = [(privilege, win32security.SE_PRIVILEGE_ENABLED)]
    win32security.AdjustTokenPrivileges(token, False, wanted)
