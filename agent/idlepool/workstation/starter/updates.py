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
    timer: asyncio.TimerHandle

    def update(seconds: float, told: RunUsage | None) -> None:
        nonlocal timer
        usage, seconds = measure(), min(seconds * 2, _RAREST_UPDATE_SECONDS)
        timer = loop.call_later(seconds, update, seconds, usage)
        if usage != told:
            tell(Progressed(usage))

    loop = asyncio.get_running_loop()
    timer = loop.call_later(_FIRST_UPDATE_SECONDS, update, _FIRST_UPDATE_SECONDS, None)
    try:
        yield
    finally:
        timer.cancel()
