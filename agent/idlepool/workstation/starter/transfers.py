"""One attempt's transfers. They run off the agent's loop, outlast a manager's restart, and can be called off."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

import psutil

from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.files import FileEntry
from idlepool.protocol.https import ManagerConnection, Unreachable
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.starter.throttle import Throttle

T = TypeVar("T")


class CalledOff(Exception):
    pass


async def in_background(work: Callable[[], T]) -> T:
    """Like asyncio.to_thread, but a stalled transfer can neither use up a thread pool nor delay the agent's exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as failure:
            result.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def unnoticed(work: Callable[[], T]) -> T:
    """In the background and last in line for the disk. Not for the processor: the thread may be holding the GIL."""

    def at_idle_priority() -> T:
        if sys.platform == "linux":
            with suppress(psutil.Error, OSError):
                psutil.Process(threading.get_native_id()).ionice(psutil.IOPRIO_CLASS_IDLE)
        return work()

    return await in_background(at_idle_priority)


@dataclass(frozen=True)
class Conduit:
    """What all of an agent's transfers share."""

    manager: Callable[[], ManagerConnection]
    network: Throttle = field(default_factory=Throttle)
    hashing: Throttle = field(default_factory=Throttle)


class Transfers:
    def __init__(self, conduit: Conduit, attempt: AttemptId) -> None:
        self._conduit, self._manager = conduit, conduit.manager
        self._attempt = str(attempt)
        self._called_off = threading.Event()

    def call_off(self) -> None:
        self._called_off.set()

    def fetch(self, entry: FileEntry, into: IO[bytes]) -> None:
        def afresh() -> None:
            into.seek(0)
            into.truncate()
            self._manager().download(entry, into, attempt=self._attempt, progress=self._go_on)

        self._persist(afresh)

    def send(self, path: Path, entry: FileEntry) -> None:
        self._persist(lambda: self._manager().upload(path, entry, attempt=self._attempt, progress=self._go_on))

    def _persist(self, transfer: Callable[[], None]) -> None:
        for delay in retry_delays():
            self._go_on(0)
            try:
                transfer()
                return
            except Unreachable:
                self._called_off.wait(delay)

    def hashed(self, size: int) -> None:
        self._pay(self._conduit.hashing, size)

    def _go_on(self, size: int) -> None:
        self._pay(self._conduit.network, size)

    def _pay(self, throttle: Throttle, size: int) -> None:
        throttle.spend(size, self._called_off)
        if self._called_off.is_set():
            raise CalledOff
