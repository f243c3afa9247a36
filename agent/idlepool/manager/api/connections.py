"""Telling a machine that reconnects from a second machine with the same token.

An agent gives one connection up before it opens the next. So if the earlier one still answers, there are two agents.
"""

import asyncio
import itertools
import logging
import secrets
from contextlib import suppress
from typing import Literal

import msgspec
from aiohttp import web

from idlepool.manager.hub import Outbox
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 5
"""Less than an agent waits for its connection to open."""
_REMEMBERED_SECONDS = 90
"""A machine that is turned away tries again well within this."""
_PEEK_SECONDS = 8
_MOST_OPEN_PEEKS = 32
_peek_numbers = itertools.count()


class Connection:
    def __init__(self, socket: web.WebSocketResponse, outbox: Outbox, name: str, address: str | None) -> None:
        self.name, self.address = name, address
        self.twin = ""
        """Where another machine with this token has lately called from."""
        self._socket, self._outbox = socket, outbox
        self._questions: dict[bytes, asyncio.Future[bool]] = {}
        self._peeks: dict[int, asyncio.Future[channel.Peeked]] = {}
        self._forgetting: asyncio.TimerHandle | None = None

    async def still_answers(self) -> bool:
        question = secrets.token_bytes(8)
        answer = self._questions[question] = asyncio.Future[bool]()
        try:
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self._socket.ping(question)
                    return await answer
            return False
        finally:
            del self._questions[question]

    def hear_pong(self, payload: bytes) -> None:
        if (answer := self._questions.get(payload)) and not answer.done():
            answer.set_result(True)

    async def peek(
        self, attempt: AttemptId, stream: Literal["stdout", "stderr"], offset: int | None
    ) -> channel.Peeked | None:
        """None if the workstation does not answer soon."""
        if len(self._peeks) >= _MOST_OPEN_PEEKS:
            return None
        question = next(_peek_numbers)
        answer = self._peeks[question] = asyncio.Future[channel.Peeked]()
        try:
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(_PEEK_SECONDS):
                    await self._socket.send_bytes(msgspec.json.encode(channel.Peek(question, attempt, stream, offset)))
                    return await answer
            return None
        finally:
            del self._peeks[question]

    def hear_peeked(self, piece: channel.Peeked) -> None:
        if (answer := self._peeks.get(piece.question)) and not answer.done():
            answer.set_result(piece)

    def note_twin(self, address: str) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(_REMEMBERED_SECONDS, self._set_twin, "")
        if not self.twin:
            log.warning(
                "The token of %s, at %s, is also in use at %s, which is turned away. "
                "Run `idlepool join` there with a new invite.",
                *(self.name, self.address, address),
            )
            self._set_twin(address)

    def close(self) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        for answer in self._questions.values():
            if not answer.done():
                answer.set_result(False)

    def _set_twin(self, address: str) -> None:
        self.twin = address
        self._outbox.put_nowait(channel.TokenShared(address))
