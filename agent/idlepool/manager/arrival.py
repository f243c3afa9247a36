"""A file on its way into the store. What has arrived outlasts a broken connection and a restart."""

import asyncio
import hashlib
import threading
from pathlib import Path

from idlepool.durable import sync_file

_SYNC_EVERY_BYTES = 32 << 20
"""Or the queue's next commit would wait behind gigabytes."""
_PIECE_BYTES = 1 << 18


class Arrival:
    """Several calls may feed one, as when a dead connection has not yet timed out. Its methods wait for the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.callers = 0
        self.finishing = asyncio.Lock()
        self._digest, self._hashed = hashlib.sha256(), 0
        self._lock = threading.Lock()

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def add(self, offset: int, piece: bytes | bytearray) -> bool:
        """Keeps the part that is new. False if it would leave a gap."""
        with self._lock:
            self._catch_up()
            if offset > self._hashed:
                return False
            new = memoryview(piece)[self._hashed - offset :]
            with self.path.open("ab") as file:
                file.write(new)
                file.flush()
                if file.tell() // _SYNC_EVERY_BYTES > self._hashed // _SYNC_EVERY_BYTES:
                    sync_file(file.fileno())
            self._digest.update(new)
            self._hashed += len(new)
            return True

    def seal(self, sha256: str, sealed: Path) -> bool:
        """Moves it, synced, if it has this hash, and otherwise discards it."""
        with self._lock:
            self._catch_up()
            if is_right := self._digest.hexdigest() == sha256:
                with self.path.open("ab") as file:
                    sync_file(file.fileno())
                self.path.replace(sealed)
            self.path.unlink(missing_ok=True)
            self._digest, self._hashed = hashlib.sha256(), 0
            return is_right

    def _catch_up(self) -> None:
        """With what an earlier run of the manager, or a write that failed half-way, has left."""
        size = self.size()
        if size < self._hashed:
            self._digest, self._hashed = hashlib.sha256(), 0
        if size > self._hashed:
            with self.path.open("rb") as file:
                file.seek(self._hashed)
                while piece := file.read(_PIECE_BYTES):
                    self._digest.update(piece)
                    self._hashed += len(piece)
