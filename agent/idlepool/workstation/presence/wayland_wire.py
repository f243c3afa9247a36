"""As much of Wayland's wire format as a client without windows needs.

pywayland would need libwayland's headers and a compiler, for the sake of five requests.
"""

import socket
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

assert sys.platform == "linux"

_HEADER = struct.Struct("=II")
_WORD = struct.Struct("=I")
_DISPLAY, _SYNC, _GET_REGISTRY = 1, 0, 1
_ERROR, _DELETE_ID = 0, 1
_GLOBAL = _BIND = 0


class Event(NamedTuple):
    sender: int
    opcode: int


class Wire:
    """Made first and opened later, so that another thread can interrupt a handshake that hangs."""

    def __init__(self) -> None:
        self.line = socket.socket(socket.AF_UNIX)
        self.globals: dict[str, int] = {}
        self._registry = 0
        self._highest_id = _DISPLAY
        self._free_ids: list[int] = []

    def open(self, path: str) -> None:
        self.line.connect(path)
        self._registry = self.create(_DISPLAY, _GET_REGISTRY)
        self.round_trip()

    def bind(self, interface: str) -> int:
        """At version 1."""
        name, new = interface.encode() + b"\0", self.new_id()
        text = _WORD.pack(len(name)) + name + bytes(-len(name) % 4)
        self.request(self._registry, _BIND, self.globals[interface], text, 1, new)
        return new

    def create(self, parent: int, opcode: int, *arguments: int) -> int:
        """Make a request whose first argument is a new object."""
        new = self.new_id()
        self.request(parent, opcode, new, *arguments)
        return new

    def request(self, target: int, opcode: int, *arguments: int | bytes) -> None:
        body = b"".join(each if isinstance(each, bytes) else _WORD.pack(each) for each in arguments)
        self.line.sendall(_HEADER.pack(target, (_HEADER.size + len(body)) << 16 | opcode) + body)

    def round_trip(self) -> list[Event]:
        """Every event up to now."""
        done = Event(self.create(_DISPLAY, _SYNC), 0)
        events: list[Event] = []
        while done not in events:
            events += self.receive()
        events.remove(done)
        return events

    def receive(self) -> list[Event]:
        """Waits for at least one event."""
        data = self.line.recv(65536)
        events: list[Event] = []
        while data or not events:
            data = self._at_least(data, _HEADER.size)
            sender, word = _HEADER.unpack_from(data)
            size = max(word >> 16, _HEADER.size)
            data = self._at_least(data, size)
            events.append(Event(sender, word & 0xFFFF))
            self._note(events[-1], data[_HEADER.size : size])
            data = data[size:]
        return events

    def interrupt(self) -> None:
        with suppress(OSError):
            self.line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.line.close()

    def _at_least(self, data: bytes, size: int) -> bytes:
        if len(data) < size:
            data += self.line.recv(size - len(data), socket.MSG_WAITALL)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def _note(self, event: Event, body: bytes) -> None:
        if event == (_DISPLAY, _ERROR):
            raise OSError(f"Wayland error: {_text(body[12:])}")
        if event == (_DISPLAY, _DELETE_ID):
            self._free_ids += _WORD.unpack(body)
        elif event == (self._registry, _GLOBAL):
            self.globals.setdefault(_text(body[8:]), _WORD.unpack_from(body)[0])

    def new_id(self) -> int:
        if self._free_ids:
            return self._free_ids.pop()
        self._highest_id += 1
        return self._highest_id


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
