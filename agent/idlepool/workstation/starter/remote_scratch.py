"""Scratch as the agent changes it under a running job: by descriptors, and never through a link."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":  # No such job runs there, but the starter imports this everywhere.
    _NO_LINK = _FOLDER = 0
else:
    _NO_LINK, _FOLDER = os.O_NOFOLLOW | os.O_NONBLOCK, os.O_DIRECTORY


class GuardedScratch:
    def __init__(self, path: Path) -> None:
        self._path = path

    def kind(self, name: str) -> int:
        """One of stat's S_IF values, or 0 for nothing."""
        with suppress(OSError), self._parent(name) as (folder, last):
            return stat.S_IFMT(os.lstat(last, dir_fd=folder).st_mode)
        return 0

    def link_target(self, name: str) -> str:
        with suppress(OSError), self._parent(name) as (folder, last):
            return os.readlink(last, dir_fd=folder)
        return ""

    def make(self, name: str, *, is_folder: bool, executable: bool = False) -> None:
        with self._parent(name) as (folder, last):
            if is_folder:
                os.mkdir(last, 0o755, dir_fd=folder)
            else:
                mode = 0o755 if executable else 0o644
                os.close(os.open(last, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode, dir_fd=folder))
            self._hand_over(last, folder)

    def move_in(self, draft: Path, name: str) -> None:
        self._hand_over(str(draft), None)
        with self._parent(name) as (folder, last):
            os.rename(draft, last, dst_dir_fd=folder)

    def unlink(self, name: str) -> None:
        with suppress(FileNotFoundError), self._parent(name) as (folder, last):
            os.unlink(last, dir_fd=folder)

    def read(self, name: str, most: int) -> bytes:
        with suppress(FileNotFoundError), open(self._open(name, os.O_RDONLY), "rb") as file:
            return file.read(most)
        return b""

    def append(self, name: str, text: bytes) -> None:
        with open(self._open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "ab") as file:
            file.write(text)

    def _open(self, name: str, flags: int) -> int:
        with self._parent(name) as (folder, last):
            descriptor = os.open(last, flags | _NO_LINK, 0o644, dir_fd=folder)
        details = os.fstat(descriptor)
        if not stat.S_ISREG(details.st_mode) or details.st_nlink != 1:
            os.close(descriptor)
            raise OSError(errno.EIO, f"{name} is not a plain file")
        return descriptor

    def _hand_over(self, name: str, folder: int | None) -> None:
        if sys.platform != "win32" and os.geteuid() == 0:
            details = self._path.lstat()
            os.chown(name, details.st_uid, details.st_gid, dir_fd=folder, follow_symlinks=False)

    @contextmanager
    def _parent(self, name: str) -> Iterator[tuple[int, str]]:
        *parents, last = name.split("/")
        flags = os.O_RDONLY | _FOLDER | _NO_LINK
        folder = os.open(self._path, flags)
        try:
            for part in parents:
                outer, folder = folder, os.open(part, flags, dir_fd=folder)
                os.close(outer)
            yield folder, last
        finally:
            os.close(folder)
