"""Creates a process, suspended and already inside its job object, so that it has no moment outside."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes.wintypes import HANDLE
from pathlib import Path
from typing import Any, NamedTuple

assert sys.platform == "win32"

import msvcrt

import win32con
import win32process
import win32security

from idlepool.workstation.windows.sandbox import native
from idlepool.workstation.windows.sandbox.command import Command

_HANDLE_LIST, _SECURITY_CAPABILITIES, _JOB_LIST = 0x20002, 0x20009, 0x2000D
_EXTENDED_STARTUPINFO_PRESENT = 0x80000
_FORCE_OFF_FEEDBACK = 0x80  # Or else the owner's pointer shows an hourglass.
_NO_ERROR_BOXES = 0x8003
_FLAGS = win32con.CREATE_SUSPENDED | win32con.CREATE_NO_WINDOW | win32con.CREATE_UNICODE_ENVIRONMENT


class Identity(NamedTuple):
    """Whom a process runs as. With nothing set, that is the agent."""

    token: Any = None
    container: str | None = None
    """An AppContainer's SID."""
    capabilities: Sequence[str] = ()


class Spawned(NamedTuple):
    handle: int
    thread: int

    def resume(self) -> None:
        win32process.ResumeThread(self.thread)

    def __enter__(self) -> "Spawned":
        return self

    def __exit__(self, *_: object) -> None:
        for handle in self:
            native.CloseHandle(handle)


def spawn(
    command: Command,
    environment: Mapping[str, str],
    folder: Path,
    streams: Sequence[int],
    *,
    desktop: str,
    job: int,
    identity: Identity,
) -> Spawned:
    """It inherits the three `streams`, which are file descriptors, and nothing else."""
    handles = [msvcrt.get_osfhandle(stream) for stream in streams]
    inherited = list(dict.fromkeys(handles))
    for handle in inherited:
        os.set_handle_inheritable(handle, True)
    values: dict[int, Any] = {_HANDLE_LIST: (HANDLE * len(inherited))(*inherited), _JOB_LIST: HANDLE(job)}
    if identity.container:
        values[_SECURITY_CAPABILITIES] = _capabilities(identity.container, identity.capabilities)
    variables = sorted({**environment, **command.variables}.items())
    block = ctypes.create_unicode_buffer("".join(f"{name}={value}\0" for name, value in variables) + "\0")
    created = native.ProcessInformation()
    native.SetConsoleCtrlHandler(None, False)  # Or else it inherits a background agent's deafness to Ctrl+C.
    native.SetErrorMode(_NO_ERROR_BOXES)  # It inherits this too. Or else a missing DLL shows the owner a box.
    with _attributes(values) as attributes:
        startup = native.StartupInfo(
            size=ctypes.sizeof(native.StartupInfo),
            desktop=desktop,
            flags=win32con.STARTF_USESTDHANDLES | _FORCE_OFF_FEEDBACK,
            streams=(HANDLE * 3)(*handles),
            attributes=ctypes.addressof(attributes),
        )
        line, flags = ctypes.create_unicode_buffer(command.line), _FLAGS | _EXTENDED_STARTUPINFO_PRESENT
        what = (command.program, line, None, None, True, flags, block, str(folder))
        how = (*what, ctypes.byref(startup), ctypes.byref(created))
        token = identity.token
        native.check(native.CreateProcessAsUser(int(token), *how) if token else native.CreateProcess(*how))
    return Spawned(created.process, created.thread)


def _sid_bytes(sid: str) -> "ctypes.Array[ctypes.c_char]":
    parsed: Any = win32security.ConvertStringSidToSid(sid)
    return ctypes.create_string_buffer(bytes(parsed))


def _capabilities(container: str, capabilities: Sequence[str]) -> native.SecurityCapabilities:
    own, *others = (ctypes.cast(_sid_bytes(sid), ctypes.c_void_p) for sid in (container, *capabilities))
    enabled = [native.SidAndAttributes(sid, win32security.SE_GROUP_ENABLED) for sid in others]
    held = (native.SidAndAttributes * len(enabled))(*enabled)
    whole = native.SecurityCapabilities(own, held if others else None, len(others))
    whole.kept_alive = own, others
    return whole


@contextmanager
def _attributes(values: Mapping[int, Any]) -> Iterator["ctypes.Array[ctypes.c_char]"]:
    size = ctypes.c_size_t()
    native.InitializeAttributes(None, len(values), 0, ctypes.byref(size))
    attributes = ctypes.create_string_buffer(size.value)
    native.check(native.InitializeAttributes(attributes, len(values), 0, ctypes.byref(size)))
    with ExitStack() as stack:
        stack.callback(native.DeleteAttributes, attributes)
        for key, value in values.items():
            size = ctypes.c_size_t(ctypes.sizeof(value))
            native.check(native.UpdateAttribute(attributes, 0, key, ctypes.byref(value), size, None, None))
        yield attributes
