"""Once a job's disk has been full, any of its writes may have failed unnoticed, so nothing that it made is trusted."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from idlepool.full_disk import is_full

_LOOK_SECONDS = 1


class DiskWatch:
    def __init__(self, folder: Path, stop_the_job: Callable[[], None]) -> None:
        self._folder, self._stop_the_job = folder, stop_the_job
        self.has_been_full = False
        self._waiting: asyncio.TimerHandle | asyncio.Task[None]

    async def look(self) -> bool:
        self.has_been_full |= await asyncio.to_thread(partial(is_full, self._folder))
        return self.has_been_full

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._waiting = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._begin)
        try:
            yield
        finally:
            self._waiting.cancel()

    def _begin(self) -> None:
        self._waiting = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            if await self.look():
                self._stop_the_job()
            await asyncio.sleep(_LOOK_SECONDS)
