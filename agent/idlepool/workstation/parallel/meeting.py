"""Node 0's workstation hands commands to the other nodes' workstations. This stands in for ssh.

A guest dials for each question, and asks again until it has the answer, so a cut link loses nothing. Both lines carry
an HMAC under the round's secret, and an answer's also covers its question. News is numbered, and no other question says
anything that could become false, so one that is replayed does no harm.
"""

import asyncio
import hmac
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress

from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.channel import Gang

_HELLO, _GONE, _NEWS = -1, -2, -3
"""Any other question is the number of the command that is wanted."""
_LONGEST_LINE_BYTES = 8192
_STRANGERS_SECONDS = 10
_MOST_STRANGERS = 128
_HOLD_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 2


class Host:
    def __init__(
        self,
        gang: Gang,
        on_ready: Callable[[int, int], None],
        on_news: Callable[[bytes], None],
        on_gone: Callable[[int], None],
    ) -> None:
        """`on_ready` gets a node and its cores. It and `on_gone` may be told the same twice."""
        self._gang, self._on_ready, self._on_news, self._on_gone = gang, on_ready, on_news, on_gone
        self._news_heard = Counter[int]()
        self._commands: dict[int, list[bytes]] = {node: [] for node in range(1, len(gang.addresses))}
        self._posted = asyncio.Event()
        self._server: asyncio.Server | None = None
        self._callers: set[asyncio.Task[None]] = set()
        self._strangers: list[asyncio.Task[None]] = []

    async def open(self, address: str) -> None:
        self._server = await asyncio.start_server(self._admit, address, self._gang.port, limit=_LONGEST_LINE_BYTES)

    def post(self, node: int, command: bytes) -> None:
        self._commands[node].append(command)
        self._posted.set()
        self._posted = asyncio.Event()

    def close(self) -> None:
        if self._server:
            self._server.close()
        for caller in self._callers:
            caller.cancel()

    def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = asyncio.create_task(self._answer(reader, writer))
        self._callers.add(caller)
        caller.add_done_callback(self._callers.discard)
        caller.add_done_callback(lambda _: writer.close())
        self._strangers = [*(each for each in self._strangers if not each.done()), caller]
        if len(self._strangers) > _MOST_STRANGERS:  # Silent callers must not use up the agent's descriptors.
            self._strangers.pop(0).cancel()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, KeyError):
            async with asyncio.timeout(_STRANGERS_SECONDS):
                question = _opened(self._gang, b"", await reader.readline())
            self._strangers = [each for each in self._strangers if each is not asyncio.current_task()]
            *numbers, news = question.split(b" ", 4)
            node, cpus, wanted, told = map(int, numbers)
            commands, answer = self._commands[node], b""
            if wanted == _GONE:
                self._on_gone(node)
            elif wanted == _NEWS and told > self._news_heard[node]:
                self._news_heard[node] = told
                self._on_news(news)
            elif wanted >= 0:
                self._on_ready(node, cpus)
                async with asyncio.timeout(_HOLD_SECONDS):
                    while wanted >= len(commands):
                        await self._posted.wait()
                answer = commands[wanted]
            writer.write(_sealed(self._gang, question, answer))


class Guest:
    def __init__(self, gang: Gang, address: str, cpus: int) -> None:
        self._gang, self._address, self._cpus = gang, address, cpus
        self._heard = self._told = 0
        self.obstacle = "it does not answer"

    async def greet(self) -> None:
        await self._insist(_HELLO)

    async def next_command(self) -> bytes:
        command = await self._insist(self._heard)
        self._heard += 1
        return command

    async def tell(self, news: bytes) -> None:
        self._told += 1
        await self._insist(_NEWS, news)

    async def take_leave(self) -> None:
        with suppress(ConnectionRefusedError):  # Node 0 has gone first.
            await self._insist(_GONE)

    async def _insist(self, wanted: int, news: bytes = b"") -> bytes:
        question = b"%d %d %d %d %s" % (self._gang.node, self._cpus, wanted, self._told, news)
        delays = retry_delays()
        while True:
            try:
                async with asyncio.timeout(_HOLD_SECONDS + _STRANGERS_SECONDS):
                    return await self._ask(question)
            except (OSError, ValueError) as failure:
                is_refused = isinstance(failure, ConnectionRefusedError)
                if is_refused and wanted == _GONE:
                    raise
                self.obstacle = "it refuses the connection" if is_refused else str(failure) or "it does not answer"
            await asyncio.sleep(min(next(delays), _LONGEST_PAUSE_SECONDS))

    async def _ask(self, question: bytes) -> bytes:
        reader, writer = await asyncio.open_connection(
            self._address, self._gang.port, family=socket.AF_INET, limit=_LONGEST_LINE_BYTES
        )
        with closing(writer):
            writer.write(_sealed(self._gang, b"", question))
            return _opened(self._gang, question, await reader.readline())


def _sealed(gang: Gang, question: bytes, text: bytes) -> bytes:
    seal = hmac.digest(gang.secret.encode(), b"%s\n%s" % (question, text), "sha256")
    return b"%s %s\n" % (seal.hex().encode(), text)


def _opened(gang: Gang, question: bytes, line: bytes) -> bytes:
    text = line.partition(b" ")[2].removesuffix(b"\n")
    if not hmac.compare_digest(line, _sealed(gang, question, text)):
        raise ValueError("what answers there does not know the job's secret")
    return text
