"""The submitter's downloads, named by their content, and the resolutions that it remembers.

Several submits may use it at once: a file appears whole or not at all, and nothing that was lately used is removed.
"""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idlepool.durable import private_folder, rename_over, sync_file
from idlepool.locks import try_lock
from idlepool.protocol.files import FileEntry

MAX_BYTES = 10 << 30
IN_USE_SECONDS = 6 * 3600
"""A submit may still be uploading what it used so recently, so this stays even beyond the limit."""
_WEEK_SECONDS = 7 * 86400
_UNUSED_SECONDS = 30 * 86400


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = private_folder(folder)
        self._files, self._drafts, self._tools, self._locks, self.resolutions = (
            private_folder(folder / name) for name in ("files", "drafts", "tools", "locks", "resolutions")
        )

    def path(self, sha256: str) -> Path:
        return self._files / sha256

    def use(self, sha256: str) -> bool:
        """Whether it is here. If so, it stays for a while."""
        try:
            os.utime(self.path(sha256))
        except FileNotFoundError:
            return False
        return True

    def entry(self, sha256: str, name: str) -> FileEntry:
        return FileEntry(name, sha256, self.path(sha256).stat().st_size)

    @contextmanager
    def workshop(self) -> Iterator[Path]:
        """An empty folder, on the cache's disk, that lasts as long as the block."""
        folder = self._drafts / secrets.token_hex(6)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def adopt(self, draft: Path) -> str:
        """Moves a file here from a workshop, and gives its SHA-256."""
        with draft.open("r+b") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            sync_file(file.fileno())
        if not self.use(sha256):
            rename_over(draft, self.path(sha256))
        return sha256

    def add(self, name: str, content: bytes, *, executable: bool = False) -> FileEntry:
        with self.workshop() as folder:
            (folder / "draft").write_bytes(content)
            return FileEntry(name, self.adopt(folder / "draft"), len(content), executable)

    def tool_folder(self, tool: str) -> Path:
        """For a solver's own cache, which nothing else bounds: each week starts a new one."""
        return private_folder(self._tools / str(int(time.time() // _WEEK_SECONDS)) / tool)

    @contextmanager
    def turn(self, digest: str, waiting: Callable[[], None]) -> Iterator[None]:
        while not (lock := try_lock(self._locks / digest[:2])):
            waiting()
            time.sleep(0.05)
        with lock:
            yield

    def trim(self, max_bytes: int = MAX_BYTES) -> None:
        now = time.time()
        for path, _ in _oldest_first(self._drafts, before=now - 86400):
            shutil.rmtree(path, ignore_errors=True)
        for week in self._tools.iterdir():
            if week.name.isdecimal() and (int(week.name) + 1) * _WEEK_SECONDS < now - IN_USE_SECONDS:
                shutil.rmtree(week, ignore_errors=True)
        for folder in (self.resolutions, self._files):
            for path, _ in _oldest_first(folder, before=now - _UNUSED_SECONDS):
                _remove(path)
        excess = sum(size for _, size in _oldest_first(self._files, before=float("inf"))) - max_bytes
        for path, size in _oldest_first(self._files, before=now - IN_USE_SECONDS):
            if excess > 0:
                _remove(path)
                excess -= size


def _oldest_first(folder: Path, *, before: float) -> list[tuple[Path, int]]:
    found = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            details = path.stat()
            found.append((details.st_mtime, path, details.st_size))
    return [(path, size) for changed, path, size in sorted(found) if changed < before]


def _remove(path: Path) -> None:
    with suppress(OSError):  # Another submit was quicker or, on Windows, has it open.
        path.unlink()
