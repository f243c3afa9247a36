"""Whom a job runs as at each level: an AppContainer, a restricted token, or the agent itself."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

assert sys.platform == "win32"

import win32api
import win32con
import win32security

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Level, SandboxFailure, SoftwareFolder
from idlepool.workstation.windows.sandbox import access, names
from idlepool.workstation.windows.sandbox.spawning import Identity

_security: Any = win32security
_DISABLE_MAX_PRIVILEGE, _LUA_TOKEN = 0x1, 0x4
_LOGON_GROUP = 0xC0000000
_EVERYONE_USERS_AND_RESTRICTED = ("S-1-1-0", "S-1-5-32-545", "S-1-5-12")
_LOW_INTEGRITY = "S-1-16-4096"


class Confinement(NamedTuple):
    identity: Identity
    sid: str | None = None
    """This job's alone. What it may use beyond the system's files must name it."""
    storage: tuple[Path, ...] = ()
    """Where else Windows lets it write."""


@contextmanager
def confinement(level: Level, attempt: Path, grants: Grants, software: SoftwareFolder | None) -> Iterator[Confinement]:
    rights = [names.software_sids(software.path, writable=software.is_writable)] if software else []
    if level is Level.FULL:
        try:
            sid, storage = _new_container(attempt)
            capabilities = [*names.capabilities(grants), *(right.capability for right in rights)]
            yield Confinement(Identity(container=sid, capabilities=capabilities), sid, (storage,))
        finally:
            discard_container(attempt)
    elif level is Level.REDUCED:
        sid = names.restricting_sid(attempt)
        yield Confinement(Identity(token=_restricted_token(sid, *(right.restricting for right in rights))), sid)
    else:
        yield Confinement(Identity())


def discard_container(attempt: Path) -> None:
    """Its files and its part of the registry, if it has any."""
    with suppress(AttributeError):
        ctypes.WinDLL("userenv.dll").DeleteAppContainerProfile(names.job_name(attempt))


def _new_container(attempt: Path) -> tuple[str, Path]:
    discard_container(attempt)
    userenv, kernel32, advapi32 = ctypes.OleDLL("userenv.dll"), ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32")
    sid, text, folder = ctypes.c_void_p(), ctypes.c_wchar_p(), ctypes.c_wchar_p()
    try:
        title = "idlepool job"
        userenv.CreateAppContainerProfile(names.job_name(attempt), title, title, None, 0, ctypes.byref(sid))
        advapi32.ConvertSidToStringSidW(sid, ctypes.byref(text))
        userenv.GetAppContainerFolderPath(text, ctypes.byref(folder))
        return str(text.value), Path(str(folder.value))
    except (AttributeError, OSError) as error:
        raise SandboxFailure(f"Windows would not make an AppContainer ({error})") from error
    finally:
        if sid:
            advapi32.FreeSid(sid)
        kernel32.LocalFree(text)
        ctypes.WinDLL("ole32.dll").CoTaskMemFree(folder)


def _restricted_token(sid: str, *others: str) -> Any:
    """It can use only what both the agent and one of the restricting SIDs may, which leaves out the owner's files."""
    own = _security.OpenProcessToken(win32api.GetCurrentProcess(), win32con.MAXIMUM_ALLOWED)
    groups = _security.GetTokenInformation(own, win32security.TokenGroups)
    restricting = [group for group, kind in groups if kind & _LOGON_GROUP == _LOGON_GROUP]
    restricting += map(_security.ConvertStringSidToSid, (*_EVERYONE_USERS_AND_RESTRICTED, sid, *others))
    flags = _DISABLE_MAX_PRIVILEGE | _LUA_TOKEN
    token = _security.CreateRestrictedToken(own, flags, None, None, [(each, 0) for each in restricting])
    low = _security.ConvertStringSidToSid(_LOW_INTEGRITY), win32security.SE_GROUP_INTEGRITY
    _security.SetTokenInformation(token, win32security.TokenIntegrityLevel, low)
    # Or else it could not open its own processes and pipes.
    its_own = access.descriptor(f"{access.private()}(A;;GA;;;{sid})".replace("OICI", ""))
    _security.SetTokenInformation(token, win32security.TokenDefaultDacl, its_own.GetSecurityDescriptorDacl())
    return token
