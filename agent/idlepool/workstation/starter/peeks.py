"""Answers `idlepool tail`: one piece at a time for the whole machine, within the owner's cap on transfers."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from idlepool.protocol.channel import MAX_PEEK_BYTES, Peek, Peeked
from idlepool.workstation.starter.throttle import Throttle
from idlepool.workstation.starter.transfers import in_background, unnoticed
from idlepool.workstation.starter.workspace import Workspace

_ENDING_BYTES = 4096
_PATIENCE_SECONDS = 5


class Peeks:
    def __init__(self, scratch_root: Path, throttle: Throttle, send: Callable[[Peeked], None]) -> None:
        self._scratch_root, self._throttle, self._send = scratch_root, throttle, send
        self._turn = asyncio.Lock()
        self._answering: set[asyncio.Task[None]] = set()

    def answer(self, peek: Peek) -> None:
        task = asyncio.create_task(self._answer(peek))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, peek: Peek) -> None:
        try:
            await asyncio.wait_for(self._turn.acquire(), _PATIENCE_SECONDS)
        except TimeoutError:
            return
        try:
            piece = await unnoticed(lambda: _read(peek, Workspace(self._scratch_root / str(peek.attempt))))
            self._send(piece)
            if piece.data:
                await in_background(lambda: self._throttle.spend(len(piece.data), threading.Event()))
        finally:
            self._turn.release()


def _read(peek: Peek, workspace: Workspace) -> Peeked:
    with suppress(OSError, ValueError, OverflowError):
        # A job whose streams are merged has no file for the second.
        stream = workspace.stderr if peek.stream == "stderr" and workspace.stderr.exists() else workspace.stdout
        with stream.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            if peek.offset is not None:
                start = file.seek(peek.offset if peek.offset <= size else 0)
                return Peeked(peek.question, start, file.read(MAX_PEEK_BYTES))
            start, ending = file.seek(max(size - _ENDING_BYTES, 0)), file.read(_ENDING_BYTES)
            torn = ending.find(b"\n", 0, -1) + 1 if start else 0
            return Peeked(peek.question, start + torn, ending[torn:])
    return Peeked(peek.question, peek.offset or 0)
