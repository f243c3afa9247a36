"""When room is short, the store's files that nothing needs go at once, without their usual day."""

import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress

from idlepool.database import shrink
from idlepool.manager.file_store import FileStore
from idlepool.manager.schedd.queue import JobQueue

_AWAITED_SECONDS = 3600
_IDLE_UPLOAD_SECONDS = 600


class Clearance:
    def __init__(self, files: FileStore, database: sqlite3.Connection) -> None:
        self._files, self._database = files, database
        self._awaited: dict[str, dict[str, float]] = {}

    def await_submit(self, user: str, sha256s: Iterable[str], now: float) -> None:
        """No job names these yet."""
        self._awaited.setdefault(user, {}).update(dict.fromkeys(sha256s, now + _AWAITED_SECONDS))

    def awaited_from(self, user: str) -> Collection[str]:
        return self._awaited.get(user, {})

    def note_submitted(self, user: str, sha256s: Iterable[str]) -> None:
        awaited = self._awaited.get(user, {})
        for sha256 in sha256s:
            awaited.pop(sha256, None)

    def note_turned_away(self, user: str) -> None:
        self._awaited.pop(user, None)

    def stop_awaiting_the_late(self, now: float) -> None:
        self._awaited = {
            user: due
            for user, each in self._awaited.items()
            if (due := {sha256: until for sha256, until in each.items() if until > now})
        }

    def recall_unreported(self, queue: JobQueue, named_by_jobs: Collection[str]) -> None:
        """At a start. Whatever a busy workstation sent to the last manager may be part of a result yet to come."""
        for machine, jobs in queue.placed.items():
            rows = self._database.execute("SELECT sha256 FROM file_senders WHERE sender = ?", (machine,))
            sent = {sha256 for (sha256,) in rows if sha256 not in named_by_jobs}
            for job in jobs if sent else ():
                self._files.unreported.setdefault(job, set()).update(sent)

    def clear(self, named_by_jobs: Collection[str], now: float) -> None:
        for draft in (self._files.folder / "arriving").iterdir():
            with suppress(OSError):
                if draft.stat().st_mtime < now - _IDLE_UPLOAD_SECONDS:
                    draft.unlink()
        grants = self._database.execute("SELECT user, sha256 FROM file_grants").fetchall()
        self._files.discard([each for each in grants if each[1] not in self._awaited.get(each[0], ())], named_by_jobs)
        shrink(self._database)  # The smallest files were in its rows.
