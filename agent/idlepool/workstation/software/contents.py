"""Looks at a folder that a build has written. Nothing in it is trusted, so no link is followed and no file is read."""

import ctypes
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec import Struct

from idlepool.protocol.files import is_link

if sys.platform == "win32":
    from idlepool.workstation.windows.sandbox.leftovers import walk
elif sys.platform == "linux":
    from idlepool.workstation.sandbox.leftovers import walk
else:
    from idlepool.workstation.macos.sandbox.leftovers import walk

_BLOCK_BYTES = 4096


class Census(Struct, frozen=True):
    entries: int
    file_bytes: int
    disk_bytes: int

    def lacks_some_of(self, earlier: "Census") -> bool:
        return self.entries < earlier.entries or self.file_bytes < earlier.file_bytes


def census(folder: Path, pace: Callable[[int], None]) -> Census:
    """`pace` is told of each entry as of a block that is read. It may raise."""
    entries = file_bytes = disk_bytes = 0
    linked = set()
    for details in _details(folder):
        pace(_BLOCK_BYTES)
        size = details.st_size if stat.S_ISREG(details.st_mode) else 0
        entries, file_bytes = entries + 1, file_bytes + size
        if details.st_ino not in linked:
            blocks: int | None = getattr(details, "st_blocks", None)
            disk_bytes += max(size if blocks is None else blocks * 512, _BLOCK_BYTES)
        if size and details.st_nlink > 1:
            linked.add(details.st_ino)
    return Census(entries, file_bytes, disk_bytes)


def changed_at(folder: Path, inner: str) -> int:
    """When a name in that inner folder last came or went. 0 if there is no such folder, or a link is on the way."""
    try:
        details = folder.lstat()
        for part in PurePath(inner).parts:
            if is_link(details) or part == "..":
                return 0
            details = (folder := folder / part).lstat()
    except (OSError, ValueError):
        return 0
    return details.st_mtime_ns if stat.S_ISDIR(details.st_mode) and not is_link(details) else 0


def flush(folder: Path, pace: Callable[[int], None]) -> None:
    """Returns once the whole tree would outlast a loss of power, provided that a synced write follows."""
    if sys.platform == "win32":  # Only an administrator may flush a volume.
        for name, details in walk(folder):
            if stat.S_ISREG(details.st_mode) and not is_link(details):
                pace(_BLOCK_BYTES)
                with suppress(PermissionError), open(name, "r+b") as file:
                    os.fsync(file.fileno())
    elif sys.platform == "linux":
        descriptor = os.open(folder.parent, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
    else:
        os.sync()


def _details(folder: Path) -> Iterator[os.stat_result]:
    return (entry[-1] for entry in walk(folder))
