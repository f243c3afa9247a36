"""The two named pipes between the agent and an MPI node's scripts. They are opened before the job could swap them."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

_LONGEST_LINE_BYTES = 4096
"""The kernel keeps no longer write in one piece."""
_SECONDS_BETWEEN_READS = 0.01


class Pipes:
    def __init__(self, folder: Path) -> None:
        self._in, self._out = _made(folder / "in"), _made(folder / "out")

    def say(self, line: bytes) -> None:
        with suppress(BlockingIOError):  # The job has stopped reading.
            os.write(self._in, line + b"\n")

    async def lines(self) -> AsyncIterator[bytes]:
        """Slowly, so that a job that floods the pipe costs the agent little."""
        loop, is_readable, rest = asyncio.get_running_loop(), asyncio.Event(), b""
        while True:
            is_readable.clear()
            loop.add_reader(self._out, is_readable.set)
            try:
                await is_readable.wait()
            finally:
                loop.remove_reader(self._out)
            with suppress(BlockingIOError):
                *lines, rest = (rest + os.read(self._out, _LONGEST_LINE_BYTES)).split(b"\n")
                rest = rest[: _LONGEST_LINE_BYTES + 1]
                for line in lines:
                    if 0 < len(line) <= _LONGEST_LINE_BYTES:
                        yield line
            await asyncio.sleep(_SECONDS_BETWEEN_READS)

    def close(self) -> None:
        os.close(self._in)
        os.close(self._out)


def _made(path: Path) -> int:
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)
