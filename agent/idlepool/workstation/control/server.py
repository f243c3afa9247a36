"""The agent's end of the control socket. Only its own account can call, unless a `Gate` deals with the others."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol

import msgspec

from idlepool.accounts import Account
from idlepool.errors import UserError
from idlepool.workstation.control import transport
from idlepool.workstation.control.messages import Answer, MachineStatus, Report, Request, Watch
from idlepool.workstation.presence.reading import Reading, Watching

Answerer = Callable[[Request], MachineStatus]
Hear = Callable[[Reading], None]
Instruct = Callable[[Watching | None], None]
"""Tells a reporter what to watch, or with None, that its login has ended. Called from any thread."""

MAX_CALLS_PER_ACCOUNT = 32
_MAX_UNREAD_BYTES = 1 << 20
_MAX_LINE_BYTES = 4096
_decode_request = msgspec.json.Decoder(Request | Report).decode
_decode_reading = msgspec.json.Decoder(Reading).decode


class Gate(Protocol):
    """Stands between the agent and callers of every account."""

    def open(self, answer: Answerer) -> None: ...

    def answer(self, account: Account, request: Request) -> MachineStatus:
        """Raises UserError to refuse."""

    def shown_to(self, account: Account, status: MachineStatus) -> MachineStatus: ...

    def reporter(self, account: Account, login: str, instruct: Instruct) -> AbstractContextManager[Hear]: ...


class ControlServer:
    def __init__(self, socket_path: Path, gate: Gate | None = None) -> None:
        self._socket_path, self._gate = socket_path, gate
        self._callers: dict[asyncio.StreamWriter, Account] = {}
        self._watchers: set[asyncio.StreamWriter] = set()
        self._stop_listening: Callable[[], None] = lambda: None

    async def start(self, answer: Answerer) -> None:
        self._answer = answer
        if self._gate:
            self._gate.open(answer)
        self._stop_listening = await transport.listen(
            self._socket_path, self._serve, public=self._gate is not None, limit=_MAX_LINE_BYTES
        )

    def publish(self, status: MachineStatus) -> None:
        for watcher in self._watchers:
            self._show(watcher, status)

    def close(self) -> None:
        self._stop_listening()
        for caller in self._callers:
            caller.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._callers[writer] = transport.origin_of(writer)
        try:
            with suppress(ValueError, RecursionError, msgspec.DecodeError, ConnectionError, asyncio.CancelledError):
                if self._has_room_for(writer):
                    await self._converse(reader, writer)
        except UserError as refusal:
            _send(writer, Answer(refusal=refusal.cause, fix=refusal.fix))
        finally:
            del self._callers[writer]
            self._watchers.discard(writer)
            writer.close()

    def _has_room_for(self, caller: asyncio.StreamWriter) -> bool:
        return Counter(self._callers.values())[self._callers[caller]] <= MAX_CALLS_PER_ACCOUNT

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = _decode_request(await reader.readline())
        # A tray that runs elevated still reports for its own account's login.
        account = self._callers[writer] = transport.account_of(writer, as_elevated=not isinstance(request, Report))
        if not self._has_room_for(writer):
            return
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
    gate: Gate, account: Account, login: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    loop = asyncio.get_running_loop()

    def instruct(watching: Watching | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_send, writer, watching)

    with gate.reporter(account, login, instruct) as hear:
        async for line in reader:
            hear(_decode_reading(line))
            await asyncio.sleep(0)  # Lines that are already buffered must not keep a freeze waiting.


def _send(caller: asyncio.StreamWriter, message: Answer | Watching | None) -> None:
    if caller.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
        caller.transport.abort()
    elif not caller.is_closing():
        caller.write(msgspec.json.encode(message) + b"\n")
