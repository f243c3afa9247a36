"""A D-Bus connection on which nothing waits: its user selects on it and takes whatever has come.

jeepney's own connections wait without limit for a bus that hangs.
"""

import itertools
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress

assert sys.platform == "linux"

from jeepney import HeaderFields, Message, MessageFlag, Parser, message_bus
from jeepney.auth import BEGIN, make_auth_external
from jeepney.bus import get_connectable_addresses


def session_bus_address(environment: Mapping[str, str]) -> str:
    folder = environment.get("XDG_RUNTIME_DIR")
    return environment.get("DBUS_SESSION_BUS_ADDRESS") or (f"unix:path={folder}/bus" if folder else "")


def system_bus_address(environment: Mapping[str, str]) -> str:
    return environment.get("DBUS_SYSTEM_BUS_ADDRESS") or "unix:path=/run/dbus/system_bus_socket"


def answered_serial(message: Message) -> int | None:
    serial: int | None = message.header.fields.get(HeaderFields.reply_serial)
    return serial


class Bus:
    """Raises OSError when there is no bus at the address, or no longer."""

    def __init__(self, address: str) -> None:
        try:
            path = next(get_connectable_addresses(address))
        except (RuntimeError, ValueError):
            raise ConnectionRefusedError(address) from None
        self._serials = itertools.count(1)
        self._parser = Parser()
        self._greeting = b""
        self._line = socket.socket(socket.AF_UNIX)
        self._line.setblocking(False)
        try:
            self._line.connect(path)
            self._line.sendall(b"\0" + make_auth_external() + BEGIN)
            self.send(message_bus.Hello())
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._line.fileno()

    def send(self, call: Message) -> int:
        """The serial that the answer will name."""
        # Asking must not start another desktop's screen saver that happens to be installed.
        call.header.flags |= MessageFlag.no_auto_start
        serial = next(self._serials)
        self._line.sendall(call.serialise(serial))
        return serial

    def receive(self) -> list[Message]:
        data = self._line.recv(65536)
        if not data:
            raise ConnectionResetError
        if not self._greeting.endswith(b"\n"):
            line, end, data = data.partition(b"\n")
            self._greeting += line + end
            if end and not self._greeting.startswith(b"OK"):
                raise ConnectionRefusedError
        messages: list[Message] = self._parser.feed(data)
        return messages

    def interrupt(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._line.close()
