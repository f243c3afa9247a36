"""The control socket on Linux and macOS: a Unix socket, whose callers the kernel names."""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idlepool.accounts import Account

assert sys.platform != "win32"

Connection = socket.socket
_Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_LONGEST_ADDRESS = 103
_UCRED = struct.Struct("iII")  # pid, uid, gid
_XUCRED = struct.Struct("IIh16I")  # version, uid, groups
_SOL_LOCAL, _LOCAL_PEERCRED = 0, 1


def dial(path: Path, timeout: float | None) -> Connection:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        with _short_address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def send_or_hang_up(connection: Connection, line: bytes) -> None:
    """Never waits."""
    with suppress(OSError):
        if connection.send(line, socket.MSG_DONTWAIT) == len(line):
            return
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


async def listen(path: Path, serve: _Serve, *, public: bool, limit: int) -> Callable[[], None]:
    """Returns what stops it."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _short_address(path) as address:
        listener.bind(address)
    path.chmod(0o666 if public else 0o600)
    server = await asyncio.start_unix_server(serve, sock=listener, limit=limit)

    def close() -> None:
        server.close()
        path.unlink(missing_ok=True)

    return close


def origin_of(caller: asyncio.StreamWriter) -> Account:
    """What is known of a caller that has said nothing yet."""
    line = caller.get_extra_info("socket")
    if sys.platform == "darwin":
        return int(_XUCRED.unpack(line.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED.size))[1])
    return int(_UCRED.unpack(line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))[1])


def account_of(caller: asyncio.StreamWriter, *, as_elevated: bool) -> Account:
    """Here `sudo` has already made an elevated caller the superuser."""
    return origin_of(caller)


@contextmanager
def _short_address(path: Path) -> Iterator[str]:
    """An address holds about 100 bytes; a home folder's path may be longer."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
    elif sys.platform == "linux":
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as detour:
            os.symlink(path.parent, f"{detour}/home")
            yield f"{detour}/home/{path.name}"
