"""Once a job's disk has been full, any of its writes may have failed unnoticed, so nothing that it made is trusted."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from idlepool.full_disk import is_full

_LOOK_SECONDS = 1


class DiskWatch:
    def __init__(self, folder: Path, stop_the_job: Callable[[], None]) -> None:
        self._folder, self._stop_the_job = folder, stop_the_job
        self.has_been_full = False

    async def look(self) -> bool:
        self.has_been_full |= await asyncio.to_thread(partial(is_full, self._folder))
        return self.has_been_full

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            task.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if await self.look():
                self._stop_the_job()
