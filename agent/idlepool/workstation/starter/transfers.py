"""One attempt's transfers. They run off the agent's loop, outlast a manager's restart, and can be called off."""

import asyncio
import hashlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import psutil

from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.channel import MAX_ENCLOSED_OUTPUTS
from idlepool.protocol.files import KEPT_UNUSED_SECONDS, SMALL_FILE_BYTES, FileEntry
from idlepool.protocol.https import ManagerConnection, Unreachable
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.resuming import Fetched
from idlepool.workstation.starter.cache import Cache
from idlepool.workstation.starter.crew import Crew
from idlepool.workstation.starter.line import Line
from idlepool.workstation.starter.throttle import Throttle

T = TypeVar("T")

_SMALL_AT_ONCE = 8
_LARGE_AT_ONCE = 3


class CalledOff(Exception):
    pass


def be_last_for_the_disk() -> None:
    """For this thread. Not for the processor: the thread may be holding the GIL."""
    if sys.platform == "linux":
        with suppress(psutil.Error, OSError):
            psutil.Process(threading.get_native_id()).ionice(psutil.IOPRIO_CLASS_IDLE)


_ORDINARY, _LAST_FOR_THE_DISK = Crew(), Crew(be_last_for_the_disk)


async def in_background(work: Callable[[], T], crew: Crew = _ORDINARY) -> T:
    """Like asyncio.to_thread, but a stalled transfer can neither use up a thread pool nor delay the agent's exit."""
    loop = asyncio.get_running_loop()
    result: asyncio.Future[T] = loop.create_future()

    def settle(how: Callable[[], None]) -> None:
        if not result.cancelled():
            how()

    def run() -> None:
        try:
            how = partial(result.set_result, work())
        except Exception as failure:
            how = partial(result.set_exception, failure)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(settle, how)

    crew.begin(run)
    return await result


async def unnoticed(work: Callable[[], T]) -> T:
    return await in_background(work, _LAST_FOR_THE_DISK)


@dataclass(frozen=True)
class Conduit:
    """What all of an agent's transfers share."""

    manager: Callable[[], ManagerConnection]
    network: Throttle = field(default_factory=Throttle)
    hashing: Throttle = field(default_factory=Throttle)
    small_files: Line = field(default_factory=lambda: Line(_SMALL_AT_ONCE))
    large_files: Line = field(default_factory=lambda: Line(_LARGE_AT_ONCE))
    cache: Cache | None = None
    user: str = ""
    """Whose part of the cache may be used. Each starter gets a copy of the conduit with its own."""


class Transfers:
    def __init__(self, conduit: Conduit, attempt: AttemptId, enclosed: Mapping[str, bytes] | None = None) -> None:
        self._enclosed = enclosed or {}
        self._conduit, self._manager = conduit, conduit.manager
        self._attempt = str(attempt)
        self._called_off = threading.Event()
        self._sent: list[tuple[Path, FileEntry]] = []
        self._sent_since = 0.0

    def call_off(self) -> None:
        self._called_off.set()

    def fetch(self, entry: FileEntry, into: IO[bytes]) -> None:
        if not entry.size:
            return
        content = self._enclosed.get(entry.sha256, b"")
        if _is_content_of(entry, content):
            self._go_on(entry.size)
            into.write(content)
        elif self._conduit.cache and self._conduit.user:
            self._conduit.cache.fetch(self._conduit.user, entry, into, partial(self._download, entry), self.hashed)
        else:
            self._download(entry, into)

    def send_all(self, files: Iterable[tuple[Path, FileEntry]]) -> None:
        self._sent = []
        for path, entry in files:
            self.send(path, entry)

    def send_or_enclose(self, files: Iterable[tuple[Path, FileEntry]], room: int) -> dict[str, bytes]:
        """Returns the content of the first few that fit in so many bytes, which it leaves to the caller to send."""
        enclosed: dict[str, bytes] = {}
        rest = []
        for path, entry in files:
            if entry.sha256 in enclosed:
                continue
            may_fit = entry.size <= room and len(enclosed) < MAX_ENCLOSED_OUTPUTS
            if may_fit and _is_content_of(entry, content := _start_of(path, entry.size + 1)):
                self._go_on(entry.size)
                enclosed[entry.sha256] = content
                room -= entry.size
            else:
                rest.append((path, entry))
        self.send_all(rest)
        return enclosed

    def send(self, path: Path, entry: FileEntry) -> None:
        if not self._sent:
            self._sent_since = time.time()
        self._upload(path, entry)
        self._sent.append((path, entry))
        # Until the result names them, the store keeps the earlier files only for a while.
        if time.time() - self._sent_since > KEPT_UNUSED_SECONDS / 2:
            self._sent_since = time.time()
            for earlier in self._sent:
                with suppress(FileNotFoundError):
                    self._upload(*earlier)

    def _download(self, entry: FileEntry, into: IO[bytes]) -> None:
        fetched = Fetched()
        self._persist(
            entry,
            lambda manager: manager.download(entry, into, attempt=self._attempt, progress=self._go_on, fetched=fetched),
        )

    def _upload(self, path: Path, entry: FileEntry) -> None:
        self._persist(entry, lambda manager: manager.upload(path, entry, attempt=self._attempt, progress=self._go_on))

    def _persist(self, entry: FileEntry, transfer: Callable[[ManagerConnection], None]) -> None:
        line = self._conduit.small_files if entry.size <= SMALL_FILE_BYTES else self._conduit.large_files
        for delay in retry_delays():
            self._go_on(0)
            try:
                with line.turn(lambda: self._go_on(0)):
                    transfer(self._manager())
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


def _start_of(path: Path, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)


def _is_content_of(entry: FileEntry, content: bytes) -> bool:
    return len(content) == entry.size and hashlib.sha256(content).hexdigest() == entry.sha256
