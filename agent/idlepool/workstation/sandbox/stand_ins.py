"""Calls that the agent carries out for a job, since the kernel cannot be told to use another path. For x86-64."""

import asyncio
import ctypes
import errno
import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

assert sys.platform == "linux"

from idlepool.workstation.sandbox import seccomp
from idlepool.workstation.sandbox.gate import Call, Gate
from idlepool.workstation.sandbox.interface import StandIn

_AT_EMPTY_PATH = 0x1000
_STATX_BASIC_STATS = 0x7FF
_BLOCK_BYTES = 512


class _Details(NamedTuple):
    length: int
    size_at: int
    blocks_at: int


_STAT, _STATX = _Details(144, 48, 64), _Details(256, 40, 48)
# Which argument is the buffer, the flags, or the kind of access.
_DESCRIBING = {"stat": 1, "lstat": 1, "newfstatat": 2, "statx": 4}
_OPENING = {"open": 1, "openat": 2, "openat2": 2}
_PROBING = {"access": 1, "faccessat": 2, "faccessat2": 2}


async def carry_out(gate: Gate, call: Call, verb: str, stand_in: StandIn, top: str) -> None:
    """Answers the call, or raises its error."""
    if verb not in _DESCRIBING and not stand_in.is_read_only:
        gate.let_through(call)
        return
    flags = _open_flags(call, verb) if verb in _OPENING else 0
    if flags & (os.O_ACCMODE | os.O_TRUNC):
        raise _error(errno.EROFS)
    with _found(call.pid, top, stand_in.name) as handle:
        mode, result = os.fstat(handle).st_mode, 0
        if verb in _DESCRIBING:
            _describe(gate, call, verb, handle, stand_in.size)
        elif verb in _OPENING:
            result = await _open(gate, call, handle, flags)
        elif verb not in _PROBING:
            raise _error(errno.EINVAL if verb.startswith("readlink") else errno.EROFS)
        elif (wish := call.arguments[_PROBING[verb]]) & os.W_OK:
            raise _error(errno.EROFS)
        elif wish & os.X_OK and not mode & stat.S_IXUSR:
            raise _error(errno.EACCES)
    gate.succeed(call, result)


@contextmanager
def _found(pid: int, top: str, name: str) -> Iterator[int]:
    """By way of the job's own mounts, so that a folder's descriptor leads no further than the job could go."""
    handle = os.open(f"/proc/{pid}/root{top}", os.O_PATH | os.O_NOFOLLOW)
    try:
        for part in filter(None, name.split("/")):
            outer, handle = handle, os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=handle)
            os.close(outer)
        yield handle
    finally:
        os.close(handle)


def _open_flags(call: Call, verb: str) -> int:
    argument = call.arguments[_OPENING[verb]]
    if verb != "openat2":
        return argument
    with open(f"/proc/{call.pid}/mem", "rb", buffering=0) as memory:
        return int.from_bytes(os.pread(memory.fileno(), 8, argument), "little")


async def _open(gate: Gate, call: Call, handle: int, flags: int) -> int:
    if stat.S_IFMT(os.fstat(handle).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise _error(errno.EACCES)
    if flags & os.O_CREAT and flags & os.O_EXCL:
        raise _error(errno.EEXIST)
    opened = os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | flags & os.O_DIRECTORY)

    def give() -> int:
        try:
            return gate.give(call, opened, flags & os.O_CLOEXEC)
        finally:
            os.close(opened)

    return await asyncio.shield(asyncio.to_thread(give))


def _describe(gate: Gate, call: Call, verb: str, handle: int, size: int | None) -> None:
    details = _STATX if verb == "statx" else _STAT
    buffer, syscall = ctypes.create_string_buffer(details.length), ctypes.CDLL(None, use_errno=True).syscall
    if verb == "statx":
        failed = syscall(seccomp.number_of("statx"), handle, b"", _AT_EMPTY_PATH, _STATX_BASIC_STATS, buffer)
    else:
        failed = syscall(seccomp.number_of("fstat"), handle, buffer)
    if failed:
        raise _error(ctypes.get_errno())
    if size is not None:
        struct.pack_into("q", buffer, details.size_at, size)
        struct.pack_into("q", buffer, details.blocks_at, -(-size // _BLOCK_BYTES))
    with open(f"/proc/{call.pid}/mem", "r+b", buffering=0) as memory:
        if gate.still_waits(call):  # Or else the process id may be another's by now.
            os.pwrite(memory.fileno(), buffer.raw, call.arguments[_DESCRIBING[verb]])


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
