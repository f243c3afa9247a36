"""Inputs that this workstation has fetched, kept for the same user's next jobs for as long as the agent runs.

A job only ever gets a copy, which is checked against its hash as it is made. Trouble here never fails a job.
"""

import hashlib
import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

from idlepool.durable import private_folder
from idlepool.protocol.files import FileEntry
from idlepool.protocol.holdings import LARGE_INPUT_BYTES, holding_key
from idlepool.protocol.resuming import Progress
from idlepool.workstation.starter.ledger import Item, Ledger

_BLOCK_BYTES = 4096
_WAIT_SECONDS = 0.25
_PIECE_BYTES = 1 << 18

Download = Callable[[IO[bytes]], None]


class Cache:
    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self.folder, self._ledger = folder, ledger
        self._count = 0

    def fetch(self, user: str, entry: FileEntry, into: IO[bytes], download: Download, pace: Progress) -> None:
        """`pace` is told of each piece that is copied, and 0 while another job fetches the file. It may raise."""
        ledger = self._ledger
        name = hashlib.sha256(repr((ledger.enrolment(), user, entry.sha256, entry.size)).encode()).hexdigest()
        holding = holding_key(user, entry.sha256) if entry.size >= LARGE_INPUT_BYTES else ""
        while item := self._take(name, entry.size, holding, pace):
            try:
                if not item.is_whole:
                    self._fill(name, item, into, download)
                    return
                if self._copy(name, entry, into, pace):
                    return
                item.is_dropped = True
            finally:
                with ledger.changed:
                    ledger.release(name)
            into.seek(0)
            into.truncate()
        download(into)

    def _take(self, name: str, size: int, holding: str, pace: Progress) -> Item | None:
        """A whole item to copy, or a new one to fill. None if the file cannot be kept."""
        ledger = self._ledger
        while True:
            pace(0)
            with ledger.changed:
                item = ledger.items.get(name)
                if item is None:
                    item = Item(-(-size // _BLOCK_BYTES) * _BLOCK_BYTES, partial(self._remove, name), holding)
                    if not ledger.admit(name, item):
                        return None
                    self._count += 1
                    return item
                if item.is_dropped and not item.is_whole:
                    return None
                if item.is_whole and not item.is_dropped:
                    ledger.use(name)
                    return item
                ledger.changed.wait(_WAIT_SECONDS)

    def _fill(self, name: str, item: Item, into: IO[bytes], download: Download) -> None:
        with _Both(into, self.folder / name, item) as both:
            download(cast(IO[bytes], both))
        with self._ledger.changed:
            self._ledger.complete(name, item.size)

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

    def _remove(self, name: str) -> None:
        self._count -= 1
        with suppress(OSError):
            (self.folder / name).unlink()
        if not self._count:
            shutil.rmtree(self.folder, ignore_errors=True)


class _Both(io.RawIOBase):
    """Writes to a job's file, and to the cache's for as long as that works and is wanted."""

    def __init__(self, jobs: IO[bytes], path: Path, item: Item) -> None:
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
