"""News of an attempt that takes its time. A short run or a quick transfer gives none."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Progressed, Transferring

_LONG_TRANSFER_SECONDS = 5.0
_FIRST_UPDATE_SECONDS = 20.0
_RAREST_UPDATE_SECONDS = 300.0


@contextmanager
def transferring(direction: Literal["input", "output"], tell: Callable[[Transferring], None]) -> Iterator[None]:
    is_long = False

    def announce() -> None:
        nonlocal is_long
        is_long = True
        tell(Transferring(direction, finished=False))

    timer = asyncio.get_running_loop().call_later(_LONG_TRANSFER_SECONDS, announce)
    try:
        yield
    finally:
        timer.cancel()
    if is_long:
        tell(Transferring(direction, finished=True))


@contextmanager
def progressing(measure: Callable[[], RunUsage], tell: Callable[[Progressed], None]) -> Iterator[None]:
    async def keep_telling() -> None:
        seconds, told = _FIRST_UPDATE_SECONDS, None
        while True:
            await asyncio.sleep(seconds)
            if (usage := measure()) != told:
                told = usage
                tell(Progressed(usage))
            seconds = min(seconds * 2, _RAREST_UPDATE_SECONDS)

    telling = asyncio.create_task(keep_telling())
    try:
        yield
    finally:
        telling.cancel()
