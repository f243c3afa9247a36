"""The agent's end of the control socket. It lies in a private folder, so only this account can call."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from idlepool.workstation.control.address import short_address
from idlepool.workstation.control.messages import MachineStatus, Request, Watch

_MAX_UNREAD_BYTES = 1 << 20
_decode_request = msgspec.json.Decoder(Request).decode


class ControlServer:
    def __init__(self, socket_path: Path) -> None:
        self._socket_path = socket_path
        self._watchers: set[asyncio.StreamWriter] = set()
        self._server: asyncio.Server | None = None

    async def start(self, answer: Callable[[Request], MachineStatus]) -> None:
        self._answer = answer
        self._socket_path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        with short_address(self._socket_path) as address:
            listener.bind(address)
        self._socket_path.chmod(0o600)
        self._server = await asyncio.start_unix_server(self._serve, sock=listener)

    def publish(self, status: MachineStatus) -> None:
        for watcher in self._watchers:
            if watcher.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                watcher.transport.abort()
            elif not watcher.is_closing():
                watcher.write(_line(status))

    def close(self) -> None:
        if self._server:
            self._server.close()
        for watcher in self._watchers:
            watcher.close()
        self._socket_path.unlink(missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(ValueError, msgspec.DecodeError, ConnectionError, asyncio.CancelledError):
                request = _decode_request(await reader.readline())
                writer.write(_line(self._answer(request)))
                if isinstance(request, Watch):
                    self._watchers.add(writer)
                    await reader.read(1)
        finally:
            self._watchers.discard(writer)
            writer.close()


def _line(status: MachineStatus) -> bytes:
    return msgspec.json.encode(status) + b"\n"
