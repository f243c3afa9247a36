"""Inputs that this workstation has fetched, kept for the same user's next jobs for as long as the agent runs.

A job only ever gets a copy, which is checked against its hash as it is made. Trouble here never fails a job.
"""

import hashlib
import io
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from idlepool.durable import private_folder
from idlepool.protocol.files import FileEntry
from idlepool.protocol.resuming import Progress

_MOST_BYTES = 20 << 30
_MOST_FILES = 20_000
_BLOCK_BYTES = 4096
_LOW_DISK_BYTES = 5 << 30
_UNUSED_SECONDS = 86400
_BUSY_LOOK_SECONDS = 1
_IDLE_LOOK_SECONDS = 10
_WAIT_SECONDS = 0.25
_PIECE_BYTES = 1 << 18

Download = Callable[[IO[bytes]], None]


def room(free: int, total: int, held: int, claimed: int, cap: int | None) -> int:
    """The bytes that the cache may hold: half of what neither the owner nor the jobs that are here may need."""
    spare = free + held - claimed - min(_LOW_DISK_BYTES, total // 10)
    return max(min(_MOST_BYTES, spare // 2, _MOST_BYTES if cap is None else cap - claimed), 0)


@dataclass(slots=True)
class _Item:
    size: int
    used_at: float = field(default_factory=time.time)
    is_whole: bool = False
    is_dropped: bool = False
    users: int = 1


class Cache:
    def __init__(self, folder: Path, enrolment: Callable[[], str]) -> None:
        self.folder = folder
        self._enrolment, self._filled_under = enrolment, ""
        self._items: OrderedDict[str, _Item] = OrderedDict()
        """Least recently used first. One that is dropped stays, and counts, until its last user has let go."""
        self._held = 0
        self._bounds: tuple[int | None, int] = (None, 0)
        self._changed = threading.Condition()
        self._look_now = threading.Event()
        self._is_kept = False

    def bound(self, cap: int | None, claimed: int) -> None:
        """The owner's cap and the jobs' claims, in bytes. Never waits."""
        self._bounds = cap, claimed
        self._look_now.set()

    def close(self) -> None:
        self.bound(0, 0)
        self.tend()

    def fetch(self, user: str, entry: FileEntry, into: IO[bytes], download: Download, pace: Progress) -> None:
        """`pace` is told of each piece that is copied, and 0 while another job fetches the file. It may raise."""
        name = hashlib.sha256(repr((self._enrolment(), user, entry.sha256, entry.size)).encode()).hexdigest()
        while item := self._take(name, entry.size, pace):
            try:
                if not item.is_whole:
                    self._fill(name, item, into, download)
                    return
                if self._copy(name, entry, into, pace):
                    return
                item.is_dropped = True
            finally:
                with self._changed:
                    item.users -= 1
                    if item.is_dropped or not item.is_whole:
                        self._drop(name)
                    self._changed.notify_all()
            into.seek(0)
            into.truncate()
        download(into)

    def tend(self) -> None:
        """Drops what is old, what there is no longer room for, and everything once the machine has left its pool."""
        with self._changed:
            self._shrink_to(self._room())

    def _take(self, name: str, size: int, pace: Progress) -> _Item | None:
        """A whole item to copy, or a new one to fill. None if the file cannot be kept."""
        while True:
            pace(0)
            with self._changed:
                item = self._items.get(name)
                if item is None:
                    return self._admit(name, -(-size // _BLOCK_BYTES) * _BLOCK_BYTES)
                if item.is_dropped and not item.is_whole:
                    return None
                if item.is_whole and not item.is_dropped:
                    item.users, item.used_at = item.users + 1, time.time()
                    self._items.move_to_end(name)
                    return item
                self._changed.wait(_WAIT_SECONDS)

    def _admit(self, name: str, size: int) -> _Item | None:
        limit = self._room()
        if size > limit:
            return None
        self._shrink_to(limit - size, sparing_used=True)
        if self._held + size > limit:
            return None
        item = self._items[name] = _Item(size)
        self._held += size
        if not self._is_kept:
            self._is_kept = True
            threading.Thread(target=self._keep, daemon=True).start()
        return item

    def _fill(self, name: str, item: _Item, into: IO[bytes], download: Download) -> None:
        with _Both(into, self.folder / name, item) as both:
            download(cast(IO[bytes], both))
        item.is_whole = not item.is_dropped

    def _copy(self, name: str, entry: FileEntry, into: IO[bytes], pace: Progress) -> bool:
        digest = hashlib.sha256()
        try:
            kept = (self.folder / name).open("rb")
        except OSError:
            return False
        with kept:
            for offset in range(0, entry.size, _PIECE_BYTES):
                try:
                    piece = kept.read(min(_PIECE_BYTES, entry.size - offset))
                except OSError:
                    return False
                pace(len(piece))
                digest.update(piece)
                into.write(piece)
        return digest.hexdigest() == entry.sha256

    def _keep(self) -> None:
        while self._is_kept:
            self._look_now.wait(_BUSY_LOOK_SECONDS if self._bounds[1] else _IDLE_LOOK_SECONDS)
            self._look_now.clear()
            with self._changed:
                self.tend()
                if not self._items:
                    self._is_kept = False
                    return

    def _room(self) -> int:
        if (enrolment := self._enrolment()) != self._filled_under:
            self._filled_under = enrolment
            self._shrink_to(0)
        try:
            disk = shutil.disk_usage(self.folder.parent)
        except OSError:
            return 0
        cap, claimed = self._bounds
        return room(disk.free, disk.total, self._held, claimed, cap)

    def _shrink_to(self, limit: int, *, sparing_used: bool = False) -> None:
        excess, surplus = self._held - limit, len(self._items) - _MOST_FILES
        long_ago, doomed = time.time() - _UNUSED_SECONDS, []
        for name, item in self._items.items():
            if excess <= 0 and surplus <= 0 and item.used_at > long_ago:
                break
            if not (sparing_used and item.users):
                doomed.append(name)
                excess, surplus = excess - item.size, surplus - 1
        for name in doomed:
            self._drop(name)

    def _drop(self, name: str) -> None:
        item = self._items[name]
        item.is_dropped = True
        if item.users:
            return
        self._held -= self._items.pop(name).size
        with suppress(OSError):
            (self.folder / name).unlink()
        if not self._items:
            shutil.rmtree(self.folder, ignore_errors=True)


class _Both(io.RawIOBase):
    """Writes to a job's file, and to the cache's for as long as that works and is wanted."""

    def __init__(self, jobs: IO[bytes], path: Path, item: _Item) -> None:
        self._jobs, self._path, self._item = jobs, path, item
        self._kept: IO[bytes] | None = None

    def write(self, piece: bytes) -> int:  # type: ignore[override]
        try:
            if not self._item.is_dropped:
                self._kept = self._kept or (private_folder(self._path.parent) / self._path.name).open("wb")
                self._kept.write(piece)
                self._kept.flush()
        except OSError:
            self._item.is_dropped = True
        if self._item.is_dropped and self._kept:
            self._let_go()
            with suppress(OSError):
                self._path.unlink()
        return self._jobs.write(piece)

    def close(self) -> None:
        self._let_go()
        super().close()

    def _let_go(self) -> None:
        kept, self._kept = self._kept, None
        with suppress(OSError):
            if kept:
                kept.close()
