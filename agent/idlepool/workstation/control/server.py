"""The agent's end of the control socket. Only its own account can call, unless a `Gate` deals with the others."""

import asyncio
import socket
import struct
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol

import msgspec

from idlepool.errors import UserError
from idlepool.workstation.control.address import short_address
from idlepool.workstation.control.messages import Answer, MachineStatus, Report, Request, Watch
from idlepool.workstation.presence.reading import Reading, Watching

Answerer = Callable[[Request], MachineStatus]
Hear = Callable[[Reading], None]
Instruct = Callable[[Watching | None], None]
"""Tells a reporter what to watch, or with None, that its login has ended. Called from any thread."""

MAX_CALLS_PER_ACCOUNT = 32
_MAX_UNREAD_BYTES = 1 << 20
_MAX_LINE_BYTES = 4096
_PEER = struct.Struct("iII")  # pid, uid, gid
_decode_request = msgspec.json.Decoder(Request | Report).decode
_decode_reading = msgspec.json.Decoder(Reading).decode


class Gate(Protocol):
    """Stands between the agent and callers of every account."""

    def open(self, answer: Answerer) -> None: ...

    def answer(self, account: int, request: Request) -> MachineStatus:
        """Raises UserError to refuse."""

    def shown_to(self, account: int, status: MachineStatus) -> MachineStatus: ...

    def reporter(self, account: int, login: str, instruct: Instruct) -> AbstractContextManager[Hear]: ...


class ControlServer:
    def __init__(self, socket_path: Path, gate: Gate | None = None) -> None:
        self._socket_path, self._gate = socket_path, gate
        self._callers: dict[asyncio.StreamWriter, int] = {}
        self._watchers: set[asyncio.StreamWriter] = set()
        self._server: asyncio.Server | None = None

    async def start(self, answer: Answerer) -> None:
        self._answer = answer
        if self._gate:
            self._gate.open(answer)
        self._socket_path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        with short_address(self._socket_path) as address:
            listener.bind(address)
        self._socket_path.chmod(0o666 if self._gate else 0o600)
        self._server = await asyncio.start_unix_server(self._serve, sock=listener, limit=_MAX_LINE_BYTES)

    def publish(self, status: MachineStatus) -> None:
        for watcher in self._watchers:
            self._show(watcher, status)

    def close(self) -> None:
        if self._server:
            self._server.close()
        for caller in self._callers:
            caller.close()
        self._socket_path.unlink(missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        account = self._callers[writer] = _account_of(writer)
        try:
            with suppress(ValueError, msgspec.DecodeError, ConnectionError, asyncio.CancelledError):
                if Counter(self._callers.values())[account] <= MAX_CALLS_PER_ACCOUNT:
                    await self._converse(account, reader, writer)
        except UserError as refusal:
            _send(writer, Answer(refusal=refusal.cause, fix=refusal.fix))
        finally:
            del self._callers[writer]
            self._watchers.discard(writer)
            writer.close()

    async def _converse(self, account: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = _decode_request(await reader.readline())
        if isinstance(request, Report):
            if self._gate:
                await _hear_out(self._gate, account, request.login, reader, writer)
            return
        status = self._gate.answer(account, request) if self._gate else self._answer(request)
        self._show(writer, status)
        if isinstance(request, Watch):
            self._watchers.add(writer)
            await reader.read(1)
        elif self._gate:
            # A second account's pause changes what each is shown, though not the agent's status.
            self.publish(msgspec.structs.replace(status, views=()))

    def _show(self, caller: asyncio.StreamWriter, status: MachineStatus) -> None:
        _send(caller, Answer(self._gate.shown_to(self._callers[caller], status) if self._gate else status))


async def _hear_out(
    gate: Gate, account: int, login: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    loop = asyncio.get_running_loop()

    def instruct(watching: Watching | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_send, writer, watching)

    with gate.reporter(account, login, instruct) as hear:
        async for line in reader:
            hear(_decode_reading(line))
            await asyncio.sleep(0)  # Lines that are already buffered must not keep a freeze waiting.


def _account_of(caller: asyncio.StreamWriter) -> int:
    credentials = caller.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
    return int(_PEER.unpack(credentials)[1])


def _send(caller: asyncio.StreamWriter, message: Answer | Watching | None) -> None:
    if caller.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
        caller.transport.abort()
    elif not caller.is_closing():
        caller.write(msgspec.json.encode(message) + b"\n")
