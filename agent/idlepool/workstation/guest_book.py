"""What ran here: a file of JSON lines, newest last, of which only the end is kept.

Each line names its format and carries the running total, so a torn or damaged line loses nothing but itself.
"""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from idlepool.durable import private_folder, replacing

log = logging.getLogger(__name__)

FILE_NAME = "guest-book.jsonl"
MAX_BYTES = 128 << 10
_LONGEST_TEXT = 200
_MODE = 0o644


class Visit(msgspec.Struct, frozen=True):
    job: str
    user: str
    ended_at: float
    seconds_run: float
    cpus: int
    outcome: str


class _Entry(msgspec.Struct):
    format: Literal[1]
    visit: Visit
    core_hours: float


class GuestBook:
    def __init__(self, path: Path) -> None:
        self.path = path
        entries = _entries(path)
        self.core_hours = entries[-1].core_hours if entries else 0.0
        self._writing = threading.Lock()

    def record(self, *visits: Visit) -> None:
        """Blocks. A full disk costs a line, but the next one carries its hours."""
        for visit in visits:
            self._record(visit)

    def _record(self, visit: Visit) -> None:
        texts = {field: getattr(visit, field)[:_LONGEST_TEXT] for field in ("job", "user", "outcome")}
        with self._writing:
            self.core_hours += max(visit.seconds_run, 0) * visit.cpus / 3600
            line = msgspec.json.encode(_Entry(1, msgspec.structs.replace(visit, **texts), self.core_hours))
            try:
                self._append(line)
            except OSError as failure:
                log.warning("Job %s is missing from the list of what ran here: %s", visit.job, failure)

    def _append(self, line: bytes) -> None:
        private_folder(self.path.parent)
        with open(self.path, "ab", opener=lambda name, flags: os.open(name, flags, _MODE)) as file:
            # The line break comes first, to close whatever a torn write left open.
            if file.tell() + len(line) < MAX_BYTES:
                file.write(b"\n" + line)
                return
        kept = _last_bytes(self.path, MAX_BYTES // 2).partition(b"\n")[2]
        with replacing(self.path, _MODE, draft_name=f".{self.path.name}.new") as file:
            file.write(kept + b"\n" + line)


def read_visits(path: Path) -> list[Visit]:
    """Newest first."""
    return [entry.visit for entry in reversed(_entries(path))]


def _entries(path: Path) -> list[_Entry]:
    entries = []
    with suppress(OSError):
        for line in _last_bytes(path, MAX_BYTES).split(b"\n"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                entries.append(msgspec.json.decode(line, type=_Entry))
    return entries


def _last_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - count))
        return file.read(count)
