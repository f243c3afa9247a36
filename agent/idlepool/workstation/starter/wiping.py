"""Removing an attempt's folder, though a virus scanner or an indexer may hold a file open for a while."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from idlepool.workstation.sandbox import wipe
from idlepool.workstation.starter.transfers import unnoticed

_RETRY_SECONDS = (0.1, 0.5, 2, 10, 60)


async def wipe_patiently(folder: Path) -> None:
    for delay in _RETRY_SECONDS:
        with suppress(OSError):
            await unnoticed(partial(wipe, folder))
            return
        await asyncio.sleep(delay)
    await unnoticed(partial(wipe, folder))
