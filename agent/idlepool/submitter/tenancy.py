"""A folder and jobs that belong to one running program. If it dies, the shadow clears them away and says so."""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import feeds, notices
from idlepool.submitter.watchlist import Notice
from idlepool.text import count_of

ATTRIBUTE = "ExecutorId"
"""Each of the program's jobs has the tenancy's name in it."""
_DIED = "the Python program that was waiting for it has died"


class Tenancy:
    def __init__(self, home: Home, name: str, lock: BinaryIO) -> None:
        self._home, self.name, self._lock = home, name, lock
        self.folder = _root(home) / name
        self.constraint = f'{ATTRIBUTE} =?= "{name}"'

    @classmethod
    def begin(cls, home: Home) -> "Tenancy":
        name = secrets.token_hex(8)
        # The lock comes first, so a folder whose lock is free has lost its program.
        lock = try_lock(private_folder(_root(home)) / f"{name}.lock")
        assert lock is not None
        tenancy = cls(home, name, lock)
        tenancy.folder.mkdir()
        return tenancy

    def note_feed(self, cluster: int) -> None:
        (self.folder / f"{cluster}.feed").touch()

    def discard_feed(self, cluster: int) -> None:
        feeds.discard(self._home, cluster)
        (self.folder / f"{cluster}.feed").unlink(missing_ok=True)

    def end(self, client: PoolClient, reason: str) -> int:
        """Returns how many jobs it removed. If the manager cannot be reached, the shadow finishes this later."""
        try:
            removed = client.act(Action("remove", Selection(constraint=self.constraint), reason))
            for note in self.folder.glob("*.feed"):
                self.discard_feed(int(note.stem))
            shutil.rmtree(self.folder, ignore_errors=True)
        finally:
            self._lock.close()
        with suppress(OSError):
            self.folder.with_suffix(".lock").unlink()
        return len(removed)


def clear_abandoned(home: Home, client: PoolClient) -> None:
    for folder in _root(home).glob("*/"):
        lock = try_lock(folder.with_suffix(".lock"))
        if lock and (removed := Tenancy(home, folder.name, lock).end(client, _DIED)):
            notices.show(Notice("A Python program has died", f"{count_of(removed, 'job')} of its Executor removed."))


def _root(home: Home) -> Path:
    return home.state / "executors"
