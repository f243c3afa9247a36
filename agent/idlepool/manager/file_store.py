"""Files by their SHA-256. Knowing a hash grants nothing: a user has only what they or their jobs uploaded.

A file that came enclosed in a report is kept in the row that grants it, so that it needs no sync of its own.
"""

import asyncio
import errno
import hashlib
import secrets
import shutil
import sqlite3
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from idlepool.database import transaction
from idlepool.durable import private_folder, sync_folder, write_file
from idlepool.errors import UserError
from idlepool.manager.arrival import Arrival
from idlepool.manager.turns import Turns
from idlepool.protocol.files import KEPT_UNUSED_SECONDS, FileEntry
from idlepool.protocol.ids import JobId

T = TypeVar("T")

_PIECE_BYTES = 1 << 19
_ROOM_FOR_THE_QUEUE_BYTES = 128 << 20
_DISK_THREADS = 16
_GRANTS_A_COMMIT = 200
"""SQLite's journal needs as much room as the content that a commit deletes, and the disk may be full."""


class OutOfStep(Exception):
    """The store does not hold the start of the file that an upload went on from."""


class FileStore:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        self._files = private_folder(folder / "files")
        self._arriving = private_folder(folder / "arriving")
        self._arrivals: dict[str, Arrival] = {}
        self._turns = Turns()
        self._threads = ThreadPoolExecutor(_DISK_THREADS, "file-store")
        self._has_swept = False
        self.unreported: dict[JobId, set[str]] = {}
        """What each running job has sent, or found here already, for a checkpoint or a result that is yet to come."""

    def path(self, sha256: str) -> Path:
        return self._files / sha256

    def has(self, user: str, sha256: str) -> bool:
        return self.size_of(user, sha256) is not None

    def size_of(self, user: str, sha256: str) -> int | None:
        """As it is stored: an entry's size is only what its sender says. None if the user does not have it."""
        query = "SELECT length(content) FROM file_grants WHERE sha256 = ? AND user = ?"
        grant = self._database.execute(query, (sha256, user)).fetchone()
        return self._size(sha256, grant[0]) if grant else None

    def sizes_of(self, user: str) -> dict[str, int]:
        grants = self._database.execute("SELECT sha256, length(content) FROM file_grants WHERE user = ?", (user,))
        return {sha256: size for sha256, length in grants if (size := self._size(sha256, length)) is not None}

    def start_of(self, user: str, sha256: str, size: int) -> bytes | None:
        """Read at once, so `size` must be small. None if the user does not have the file."""
        query = "SELECT content FROM file_grants WHERE sha256 = ? AND user = ?"
        if (grant := self._database.execute(query, (sha256, user)).fetchone()) is None:
            return None
        if grant[0] is not None:
            return bytes(grant[0][:size])
        with suppress(FileNotFoundError), self.path(sha256).open("rb", buffering=0) as file:
            return file.read(size)
        return None

    def as_file(self, user: str, sha256: str) -> Path:
        """For another process to read."""
        if not (path := self.path(sha256)).exists() and (content := self._in_row(user, sha256)) is not None:
            write_file(path, content)
        return path

    def keep_enclosed(self, user: str, contents: Mapping[str, bytes], now: float) -> None:
        """By hash, which the caller has checked. They are safe from a power cut after the queue's next commit."""
        rows = [(sha256, user, now, content) for sha256, content in contents.items()]
        self._database.execute("PRAGMA synchronous = NORMAL")
        try:
            with transaction(self._database) as database:
                database.executemany("REPLACE INTO file_grants VALUES (?, ?, ?, ?)", rows)
        finally:
            self._database.execute("PRAGMA synchronous = FULL")

    def is_known_to(self, sender: str, sha256: str) -> bool:
        """Whether it has shown that it has the content, and not just the hash."""
        query = "SELECT 1 FROM file_senders WHERE sha256 = ? AND sender = ?"
        return self._database.execute(query, (sha256, sender)).fetchone() is not None

    def note_known_to(self, sender: str, sha256: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO file_senders VALUES (?, ?)", (sha256, sender))

    def pin(self, user: str, sha256s: Collection[str], now: float) -> list[str]:
        """Keep those that the user has for a while longer, and return the rest."""
        with transaction(self._database) as database:
            database.executemany(
                "UPDATE file_grants SET last_used = ? WHERE sha256 = ? AND user = ? AND last_used < ?",
                [(now, sha256, user, now - KEPT_UNUSED_SECONDS / 10) for sha256 in sha256s],
            )
        return [sha256 for sha256 in sha256s if not self.has(user, sha256)]

    def holds_reported(self, user: str, job: JobId, entries: Iterable[FileEntry]) -> bool:
        """Whether all the files of a job's checkpoint are here, and as large as it says."""
        sizes = {(entry.sha256, entry.size) for entry in entries}
        self.unreported.get(job, set()).difference_update(sha256 for sha256, _ in sizes)
        return all(self.size_of(user, sha256) == size for sha256, size in sizes)

    def received(self, user: str, sender: str, sha256: str, size: int) -> int:
        """How much of an upload is here already. Raises OSError if there is no room for the rest."""
        held = Arrival(self._arriving / _draft_name(user, sender, sha256)).size()
        if size - held > shutil.disk_usage(self._arriving).free - _ROOM_FOR_THE_QUEUE_BYTES:
            raise OSError(errno.ENOSPC, f"its disk has no room for a file of {size:,} bytes")
        return min(held, size)

    async def receive(
        self,
        user: str,
        sender: str,
        entry: FileEntry,
        offset: int,
        pieces: AsyncIterable[bytes],
        now: Callable[[], float],
    ) -> None:
        """`pieces` are the file from `offset` to its end."""
        name = _draft_name(user, sender, entry.sha256)
        arrival = self._arrivals.setdefault(name, Arrival(self._arriving / name))
        sealed = self._arriving / secrets.token_hex(8)
        is_fresh = offset == 0 and not arrival.callers and not arrival.size()
        arrival.callers += 1
        self._arrivals[sealed.name] = arrival  # Which keeps a sweep off it.
        try:
            is_in_step = await self._take(arrival, entry.size, offset, pieces)
            async with arrival.finishing:
                if is_in_step and await self._off_loop(arrival.seal, entry.sha256, sealed):
                    # No await from here on, so no sweep finds the file without its grant.
                    sealed.replace(self.path(entry.sha256))
                    sync_folder(self._files)
                    with transaction(self._database) as database:
                        grant = entry.sha256, user, now()
                        database.execute("REPLACE INTO file_grants VALUES (?, ?, ?, NULL)", grant)
                        self.note_known_to(sender, entry.sha256)
                # Or else another call of this sender's has just finished it.
                elif not self.is_known_to(sender, entry.sha256) or self.pin(user, [entry.sha256], now()):
                    if is_fresh and is_in_step:
                        raise UserError("a file changed while it was being sent", fix="Try again once it is at rest.")
                    raise OutOfStep
        finally:
            arrival.callers -= 1
            del self._arrivals[sealed.name]
            sealed.unlink(missing_ok=True)
            if not arrival.callers and not arrival.size():
                del self._arrivals[name]

    async def send(self, user: str, sha256: str, offset: int, write: Callable[[bytes], Awaitable[None]]) -> None:
        if (content := self._in_row(user, sha256)) is not None:
            await write(content[offset:])
            return
        path = self.path(sha256)
        with self._turns.in_line(path.stat().st_size) as turn:
            await turn()
            with path.open("rb") as file:
                file.seek(offset)
                while piece := await self._off_loop(file.read, _PIECE_BYTES):
                    await write(piece)
                    await turn()

    async def drop_if_damaged(self, user: str, sha256: str) -> None:
        """So that the next submit uploads it again."""
        if (content := self._in_row(user, sha256)) is not None:
            if hashlib.sha256(content).hexdigest() != sha256:
                self._database.execute("DELETE FROM file_grants WHERE sha256 = ? AND user = ?", (sha256, user))
            return
        path = self.path(sha256)
        before = path.stat()
        found = await self._off_loop(FileEntry.of, path, sha256)
        if found.sha256 != sha256 and path.stat().st_ino == before.st_ino:
            path.unlink()

    def sweep(self, named_by_jobs: Collection[str], now: float) -> None:
        """Removes the files that no job names and the uploads that nobody came back to, once they are a day old."""
        drafts = {path: path.stat().st_mtime for path in self._arriving.iterdir() if not self._is_arriving(path.name)}
        if not self._has_swept:
            # Time that the manager spent stopped does not count yet: workstations are about to report their results.
            (last_upload,) = self._database.execute("SELECT max(last_used) FROM file_grants").fetchone()
            now, self._has_swept = min(now, max([last_upload or 0, *drafts.values()])), True
        long_ago = now - KEPT_UNUSED_SECONDS
        old = self._database.execute("SELECT sha256, user FROM file_grants WHERE last_used < ?", (long_ago,))
        lapsed = [grant for grant in old if grant[0] not in named_by_jobs]
        self._drop_grants(lapsed)
        with transaction(self._database) as database:
            database.execute("DELETE FROM file_senders WHERE sha256 NOT IN (SELECT sha256 FROM file_grants)")
        granted = {sha256 for (sha256,) in self._database.execute("SELECT sha256 FROM file_grants")}
        abandoned = [path for path, written in drafts.items() if written < long_ago]
        for path in (*abandoned, *(path for path in self._files.iterdir() if path.name not in granted)):
            self._arrivals.pop(path.name, None)
            with suppress(PermissionError):  # Windows, while it is open. The next sweep takes it.
                path.unlink()

    def discard(self, grants: Collection[tuple[str, str]], named_by_jobs: Collection[str]) -> None:
        """Removes at once these files, each given as user and hash, unless something else needs them."""
        awaited = set().union(*self.unreported.values())
        self.release(
            [(user, sha256) for user, sha256 in grants if sha256 not in named_by_jobs and sha256 not in awaited]
        )

    def release(self, grants: Collection[tuple[str, str]]) -> None:
        """A file stays for as long as any other user holds it."""
        self._drop_grants([(sha256, user) for user, sha256 in grants])

    def _drop_grants(self, grants: list[tuple[str, str]]) -> None:
        """Each as hash and user. A file goes with the last of its grants."""
        for start in range(0, len(grants), _GRANTS_A_COMMIT):
            portion = grants[start : start + _GRANTS_A_COMMIT]
            with transaction(self._database) as database:
                database.executemany("DELETE FROM file_grants WHERE sha256 = ? AND user = ?", portion)
            for sha256, _ in portion:
                if not self._database.execute("SELECT 1 FROM file_grants WHERE sha256 = ?", (sha256,)).fetchone():
                    with suppress(PermissionError):  # Windows, while it is open. A sweep takes it.
                        self.path(sha256).unlink(missing_ok=True)

    def _in_row(self, user: str, sha256: str) -> bytes | None:
        query = "SELECT content FROM file_grants WHERE sha256 = ? AND user = ?"
        grant = self._database.execute(query, (sha256, user)).fetchone()
        return grant[0] if grant else None

    def _size(self, sha256: str, length_in_row: int | None) -> int | None:
        try:
            return self.path(sha256).stat().st_size if length_in_row is None else length_in_row
        except FileNotFoundError:
            return None

    def _is_arriving(self, name: str) -> bool:
        return name in self._arrivals and self._arrivals[name].callers > 0

    async def _take(self, arrival: Arrival, size: int, offset: int, pieces: AsyncIterable[bytes]) -> bool:
        batch = bytearray()
        with self._turns.in_line(size) as turn:
            await turn()
            async for piece in pieces:
                batch += piece
                if len(batch) >= _PIECE_BYTES or offset + len(batch) >= size:
                    await turn()
                    if not await self._off_loop(arrival.add, offset, batch):
                        return False
                    offset, batch = offset + len(batch), bytearray()
        return True

    async def _off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


def _draft_name(user: str, sender: str, sha256: str) -> str:
    """No sender can spoil another's upload, or learn of it."""
    return hashlib.sha256(repr((user, sender, sha256)).encode()).hexdigest()
