"""The control socket on Windows: a named pipe.

Any account may take a pipe's name first. So the agent insists on making the first instance and lets nobody else add
one, and a caller checks who owns the pipe before it says a word.
"""

import asyncio
import hashlib
import io
import logging
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from idlepool.accounts import ADMINISTRATORS, LOCAL_SYSTEM, Account, account_name, this_account
from idlepool.errors import UserError

assert sys.platform == "win32"

import _winapi
from asyncio.windows_utils import PipeHandle

import pywintypes
import win32api
import win32pipe
import win32security

_log = logging.getLogger(__name__)

_Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_BUFFER_BYTES = 1 << 16
_BUSY_SECONDS = 5
_FILE_WRITE_DATA = 0x2
_READ_AND_WRITE = 0x12019B  # All of generic read and write but FILE_CREATE_PIPE_INSTANCE.
_IDENTIFY_ONLY = 0x110000  # SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION: the server cannot act as the caller.
_REJECT_REMOTE_CLIENTS = 0x8
_LOCAL_SERVICE, _SERVICE_ACCOUNTS = "S-1-5-19", "S-1-5-80-"


def pipe_name(path: Path) -> str:
    spelled = os.path.normcase(os.path.realpath(path)).encode(errors="surrogatepass")
    return rf"\\.\pipe\idlepool-{hashlib.sha256(spelled).hexdigest()[:32]}"


class Connection(io.RawIOBase):
    """The calling end, with as much of a socket's manner as is used. One thread may write while another reads."""

    def __init__(self, handle: int, timeout: float | None) -> None:
        self._handle, self._timeout = handle, timeout
        self.hung_up = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            reading, _ = _winapi.ReadFile(self._handle, len(buffer), overlapped=True)
            count = self._finish(reading, self._timeout)
        except BrokenPipeError:
            return 0
        buffer[:count] = reading.getbuffer()
        return count

    def makefile(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(self)

    def sendall(self, data: bytes, *, at_once: bool = False) -> None:
        if self.closed:
            raise BrokenPipeError
        self._finish(_winapi.WriteFile(self._handle, data, overlapped=True)[0], 0 if at_once else self._timeout)

    def close(self) -> None:
        if not self.closed:
            super().close()
            _winapi.CloseHandle(self._handle)

    def _finish(self, work: "_winapi.Overlapped", timeout: float | None) -> int:
        """Waits in slices, so that Ctrl-C and hanging up are noticed."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            while _winapi.WaitForSingleObject(work.event, 0 if timeout == 0 else 1000) == _winapi.WAIT_TIMEOUT:
                if self.hung_up:
                    raise BrokenPipeError
                if time.monotonic() >= deadline:
                    raise TimeoutError
        except BaseException:
            work.cancel()
            with suppress(OSError):
                work.GetOverlappedResult(True)
            raise
        return work.GetOverlappedResult(True)[0]


def dial(path: Path, timeout: float | None) -> Connection:
    handle = _open(pipe_name(path))
    connection = Connection(handle, timeout)
    try:
        _check_owner(handle)
    except BaseException:
        connection.close()
        raise
    return connection


def send_or_hang_up(connection: Connection, line: bytes) -> None:
    """Never waits."""
    try:
        if not connection.hung_up:
            connection.sendall(line, at_once=True)
    except OSError:
        connection.hung_up = True


async def listen(path: Path, serve: _Serve, *, public: bool, limit: int) -> Callable[[], None]:
    """Returns what stops it. asyncio's own pipe server takes no access rules, so this uses the parts beneath it."""
    loop: Any = asyncio.get_running_loop()
    name, security = pipe_name(path), _security(public)
    try:
        waiting = _new_instance(name, security, _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
    except pywintypes.error:
        raise UserError(f"another program has taken the agent's pipe, {name}", fix="End that program.") from None

    async def accept() -> None:
        nonlocal waiting
        while True:
            with suppress(OSError):  # A caller that has gone already is served an end of file.
                await loop._proactor.accept_pipe(waiting)
            try:
                # The next is made before this one can close, so that the name is never free.
                answered, waiting = waiting, _new_instance(name, security, 0)
            except pywintypes.error as failure:
                _log.warning("Cannot take another call: %s", failure.strerror)
                await asyncio.sleep(1)
                continue
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(limit), serve)
            loop._make_duplex_pipe_transport(answered, protocol, extra={"addr": name})

    accepting = asyncio.create_task(accept())

    def close() -> None:
        accepting.cancel()
        waiting.close()

    return close


def origin_of(caller: asyncio.StreamWriter) -> Account:
    """What is known of a caller that has said nothing yet. Its token comes with its first words."""
    try:
        return f"login {win32pipe.GetNamedPipeClientSessionId(caller.get_extra_info('pipe').handle)}"
    except pywintypes.error:
        return "no login"


def account_of(caller: asyncio.StreamWriter, *, as_elevated: bool) -> Account:
    """With `as_elevated`, a program that was run as administrator counts as the superuser."""
    try:
        win32security.ImpersonateNamedPipeClient(caller.get_extra_info("pipe").handle)
        try:
            token = win32security.OpenThreadToken(win32api.GetCurrentThread(), win32security.TOKEN_QUERY, True)
        finally:
            win32security.RevertToSelf()
        if as_elevated and win32security.CheckTokenMembership(
            token, win32security.ConvertStringSidToSid(ADMINISTRATORS)
        ):
            return ADMINISTRATORS
        user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
        return str(win32security.ConvertSidToStringSid(user))
    except pywintypes.error as failure:
        raise ConnectionError(failure.strerror) from None


def _open(name: str) -> int:
    access, flags = _winapi.GENERIC_READ | _FILE_WRITE_DATA, _winapi.FILE_FLAG_OVERLAPPED | _IDENTIFY_ONLY
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return _winapi.CreateFile(name, access, 0, _winapi.NULL, _winapi.OPEN_EXISTING, flags, _winapi.NULL)
        except OSError as failure:
            if failure.winerror != _winapi.ERROR_PIPE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def _check_owner(handle: int) -> None:
    """Nobody but an administrator can make a pipe that another account owns."""
    try:
        security = win32security.GetKernelObjectSecurity(handle, win32security.OWNER_SECURITY_INFORMATION)
    except pywintypes.error as failure:
        raise ConnectionError(failure.strerror) from None
    owner = win32security.ConvertSidToStringSid(security.GetSecurityDescriptorOwner())
    if owner not in (this_account(), LOCAL_SYSTEM, ADMINISTRATORS, _LOCAL_SERVICE) and not owner.startswith(
        _SERVICE_ACCOUNTS
    ):
        cause = f"a program of {account_name(owner)} has taken the agent's pipe"
        raise UserError(cause, fix="End that program, then restart the agent.")


def _security(public: bool) -> Any:
    account = this_account()
    others = f"(A;;{_READ_AND_WRITE:#x};;;AU)" if public else ""
    text = f"O:{account}D:P(A;;FA;;;{account})(A;;{_READ_AND_WRITE:#x};;;BA){others}"
    security = win32security.SECURITY_ATTRIBUTES()
    security.bInheritHandle = False
    security.SECURITY_DESCRIPTOR = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        text, win32security.SDDL_REVISION_1
    )
    return security


def _new_instance(name: str, security: Any, flags: int) -> PipeHandle:
    flags |= _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED
    instances = _winapi.PIPE_UNLIMITED_INSTANCES
    handle: Any = win32pipe.CreateNamedPipe(
        name, flags, _REJECT_REMOTE_CLIENTS, instances, _BUFFER_BYTES, _BUFFER_BYTES, 0, security
    )
    return PipeHandle(handle.Detach())
