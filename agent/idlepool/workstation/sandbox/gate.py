"""Calls of a job that wait for the agent's word: https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html

The gate is no part of the confinement. It gets in ahead of the patrol, and fetches remote files.
"""

import asyncio
import fcntl
import select
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

assert sys.platform == "linux"

_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_ADDITION = struct.Struct("QIIII")
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_CONTINUE = 1


class Call(NamedTuple):
    ticket: int
    pid: int
    number: int
    arguments: list[int]


class Gate:
    def __init__(self, listener: int) -> None:
        self.calls: asyncio.Queue[Call] = asyncio.Queue()
        self._listener = listener
        self._waiting = select.poll()
        self._waiting.register(listener, select.POLLIN)
        asyncio.get_running_loop().add_reader(listener, self._receive)

    def let_through(self, call: Call) -> None:
        self._answer(call, 0, _CONTINUE)

    def fail(self, call: Call, error: int) -> None:
        self._answer(call, -error, 0)

    def succeed(self, call: Call, result: int) -> None:
        self._answer(call, 0, 0, result)

    def give(self, call: Call, descriptor: int, flags: int) -> int:
        """Returns the number of the caller's copy. Blocks until the caller has had the processor."""
        addition = bytearray(_ADDITION.pack(call.ticket, 0, descriptor, 0, flags))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, addition))

    def still_waits(self, call: Call) -> bool:
        with suppress(OSError):
            fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", call.ticket))
            return True
        return False

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)

    def _answer(self, call: Call, error: int, flags: int, result: int = 0) -> None:
        with suppress(OSError):  # The caller has been killed.
            fcntl.ioctl(self._listener, _SEND, bytearray(_RESPONSE.pack(call.ticket, result, error, flags)))

    def _receive(self) -> None:
        """At once, because until then a signal can interrupt the call."""
        events = dict(self._waiting.poll(0)).get(self._listener, 0)
        if events & select.POLLHUP:
            self.close()
        elif events & select.POLLIN:  # Otherwise the request would block.
            request = bytearray(_REQUEST.size)
            with suppress(OSError):
                fcntl.ioctl(self._listener, _RECEIVE, request)
                ticket, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
                self.calls.put_nowait(Call(ticket, pid, number, arguments))
