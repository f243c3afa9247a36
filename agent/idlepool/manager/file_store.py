"""Files by their SHA-256. Knowing a hash grants nothing: a user has only what they or their jobs uploaded."""

import asyncio
import hashlib
import os
import secrets
import shutil
import sqlite3
from collections.abc import AsyncIterable, Collection
from pathlib import Path

from idlepool.database import transaction
from idlepool.durable import private_folder, sync_folder
from idlepool.errors import UserError

_UNUSED_SECONDS = 86400
"""How long a file that no job names is kept: time to finish a submit, or to submit the same inputs again."""


class FileStore:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._database = database
        self._files = private_folder(folder / "files")
        self._arriving = folder / "arriving"
        shutil.rmtree(self._arriving, ignore_errors=True)
        private_folder(self._arriving)

    def path(self, sha256: str) -> Path:
        return self._files / sha256

    def has(self, user: str, sha256: str) -> bool:
        query = "SELECT 1 FROM file_grants WHERE sha256 = ? AND user = ?"
        return self._database.execute(query, (sha256, user)).fetchone() is not None and self.path(sha256).exists()

    def pin(self, user: str, sha256s: Collection[str], now: float) -> list[str]:
        """Keep those that the user has for a while longer, and return the rest."""
        with transaction(self._database) as database:
            database.executemany(
                "UPDATE file_grants SET last_used = ? WHERE sha256 = ? AND user = ? AND last_used < ?",
                [(now, sha256, user, now - _UNUSED_SECONDS / 10) for sha256 in sha256s],
            )
        return [sha256 for sha256 in sha256s if not self.has(user, sha256)]

    async def receive(self, user: str, sha256: str, pieces: AsyncIterable[bytes], now: float) -> None:
        draft = self._arriving / secrets.token_hex(8)
        digest = hashlib.sha256()
        try:
            with draft.open("xb") as file:
                async for piece in pieces:
                    digest.update(piece)
                    file.write(piece)
                if digest.hexdigest() != sha256:
                    raise UserError("a file changed while it was being sent", fix="Try again once it is at rest.")
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            draft.replace(self.path(sha256))
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(self._files)
        self._database.execute("REPLACE INTO file_grants VALUES (?, ?, ?)", (sha256, user, now))

    def sweep(self, named_by_jobs: Collection[str], now: float) -> None:
        query = "SELECT sha256, user FROM file_grants WHERE last_used < ?"
        old = self._database.execute(query, (now - _UNUSED_SECONDS,))
        lapsed = [grant for grant in old if grant[0] not in named_by_jobs]
        with transaction(self._database) as database:
            database.executemany("DELETE FROM file_grants WHERE sha256 = ? AND user = ?", lapsed)
        granted = {sha256 for (sha256,) in self._database.execute("SELECT sha256 FROM file_grants")}
        for path in self._files.iterdir():
            if path.name not in granted:
                path.unlink()
