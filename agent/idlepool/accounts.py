"""The operating system's accounts, and whose a file is."""

import os
import sys
from contextlib import suppress
from pathlib import Path

Account = int | str
"""A uid, or on Windows a SID as text."""

LOCAL_SYSTEM = "S-1-5-18"
ADMINISTRATORS = "S-1-5-32-544"
_SERVICE_ACCOUNTS = "S-1-5-80-"

if sys.platform == "win32":
    import pywintypes
    import win32api
    import win32security

    SUPERUSER: Account = ADMINISTRATORS
    SUPERUSER_NAME = "an administrator"

    def this_account() -> Account:
        token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
        return str(win32security.ConvertSidToStringSid(win32security.GetTokenInformation(token, 1)[0]))  # TokenUser

    def account_name(account: Account) -> str:
        """May wait for a directory server."""
        try:
            return str(win32security.LookupAccountSid("", win32security.ConvertStringSidToSid(str(account)))[0])
        except pywintypes.error:
            return f"account {account}"

    def owner_of(path: Path) -> Account:
        try:
            security = win32security.GetFileSecurity(str(path), win32security.OWNER_SECURITY_INFORMATION)
        except pywintypes.error as failure:
            raise OSError(0, failure.strerror, str(path), failure.winerror) from None
        owner = security.GetSecurityDescriptorOwner()
        return str(win32security.ConvertSidToStringSid(owner)) if owner else ""

    def set_access(path: Path, *, others_may_read: bool = False) -> None:
        """For this account, the system and administrators, whatever the folder above allows. Contents inherit it."""
        admitted = [this_account(), LOCAL_SYSTEM, ADMINISTRATORS]
        # What an administrator writes in a service's folder, such as its credentials, is for the service.
        with suppress(OSError):
            if str(owner := owner_of(path.parent)).startswith(_SERVICE_ACCOUNTS):
                admitted.append(owner)
        rules = "".join(f"(A;OICI;FA;;;{each})" for each in admitted)
        text = f"D:P{rules}{'(A;OICI;0x1200a9;;;AU)' if others_may_read else ''}"
        wanted = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(text, win32security.SDDL_REVISION_1)
        parts = win32security.DACL_SECURITY_INFORMATION | win32security.PROTECTED_DACL_SECURITY_INFORMATION
        try:
            win32security.SetFileSecurity(str(path), parts, wanted)
        except pywintypes.error as failure:
            raise OSError(0, failure.strerror, str(path), failure.winerror) from None

else:
    import pwd

    SUPERUSER: Account = 0
    SUPERUSER_NAME = "root"

    def this_account() -> Account:
        return os.geteuid()

    def account_name(account: Account) -> str:
        """May wait for a directory server."""
        try:
            return pwd.getpwuid(int(account)).pw_name
        except KeyError:
            return f"account {account}"

    def owner_of(path: Path) -> Account:
        return path.stat().st_uid

    def set_access(path: Path, *, others_may_read: bool = False) -> None:
        path.chmod((0o755 if others_may_read else 0o700) & (0o777 if path.is_dir() else 0o666))


def is_ours(path: Path) -> bool:
    """What Windows' system account makes belongs to the administrators."""
    owner, account = owner_of(path), this_account()
    return owner == account or (account, owner) == (LOCAL_SYSTEM, ADMINISTRATORS)
