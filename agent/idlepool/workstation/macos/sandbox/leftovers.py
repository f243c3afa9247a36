"""Trees that a job has had. Darwin has no O_PATH, but it can change a mode without following a link."""

import errno
import os
import stat
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from idlepool.workstation.macos.native import kernel

assert sys.platform != "win32"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_LOCKS = stat.UF_IMMUTABLE | stat.UF_APPEND

Entry = tuple[int, str, os.stat_result]
"""The descriptor of its folder, its name, and what it was when found."""


def wipe(path: Path) -> None:
    """Remove the tree, if there is one."""
    for folder, name, found in walk(path):
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(name, dir_fd=folder)


def reclaim(path: Path) -> None:
    """Make every folder and plain file of the tree readable by the agent."""
    for entry in walk(path):
        if stat.S_ISREG(entry[2].st_mode):
            _permit(entry, stat.S_IRUSR)


def walk(path: Path, unlock: int = stat.S_IRWXU) -> Generator[Entry, None, None]:
    """Contents first, with one folder open at a time, so that no depth is too great."""
    try:
        here = os.open(path.parent, _FOLDER)
    except FileNotFoundError:
        return
    # A name is still to be looked at. A tuple is the way back up: the folder being left, and the one above it.
    pending: list[str | tuple[str, os.stat_result, os.stat_result]] = [path.name]
    try:
        while pending:
            step = pending.pop()
            if isinstance(step, tuple):
                here = _step(here, "..")
                if not os.path.samestat(step[2], os.fstat(here)):
                    raise OSError(errno.EBUSY, "a folder was moved while in use", str(path))
                yield here, step[0], step[1]
                continue
            with suppress(FileNotFoundError):
                found = os.lstat(step, dir_fd=here)
                if (flags := getattr(found, "st_flags", 0)) & _LOCKS:
                    kernel.set_flags(here, step, flags & ~_LOCKS)
                if not stat.S_ISDIR(found.st_mode):
                    yield here, step, found
                    continue
                _permit((here, step, found), unlock)
                above, here = os.fstat(here), _step(here, step)
                pending.append((step, found, above))
                pending += os.listdir(here)
    finally:
        os.close(here)


def _step(folder: int, name: str) -> int:
    entered = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    os.close(folder)
    return entered


def _permit(entry: Entry, bits: int) -> None:
    folder, name, found = entry
    if found.st_mode & bits != bits:
        os.chmod(name, stat.S_IMODE(found.st_mode) | bits, dir_fd=folder, follow_symlinks=False)
