"""Gathers the agent's messages, in order, so that those of one moment leave together."""

import asyncio
from collections.abc import Callable

import msgspec

from idlepool.protocol import channel

_START_WAITS_SECONDS = 0.05


class Outbox:
    def __init__(self, write: Callable[[list[bytes]], None]) -> None:
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._waiting: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = False

    def put(self, message: channel.FromAgent | channel.Peeked) -> None:
        """Word that a job has started waits a moment for company, such as word that it has ended."""
        self._waiting.append(msgspec.json.encode(message))
        if isinstance(message, channel.Report) and isinstance(message.news, channel.Started):
            self._timer = self._timer or self._loop.call_later(_START_WAITS_SECONDS, self._send)
        elif not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._send)

    def _send(self) -> None:
        if self._timer:
            self._timer.cancel()
        messages, self._waiting, self._timer, self._is_due = self._waiting, [], None, False
        if messages:
            self._write(messages)
