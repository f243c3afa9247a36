"""Trees that a job has had. Darwin has no O_PATH, but it can change a mode without following a link."""

import os
import stat
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path

from idlepool.workstation.macos.native import kernel
from idlepool.workstation.tree_walk import Entry, contents_first, remove_each

assert sys.platform != "win32"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_LOCKS = stat.UF_IMMUTABLE | stat.UF_APPEND


def wipe(path: Path) -> None:
    """Remove the tree, if there is one."""
    remove_each(walk(path))


def reclaim(path: Path) -> None:
    """Make every folder and plain file of the tree readable by the agent."""
    for entry in walk(path):
        if stat.S_ISREG(entry[2].st_mode):
            _permit(entry, stat.S_IRUSR)


def walk(path: Path, unlock: int = stat.S_IRWXU) -> Generator[Entry, None, None]:
    """Everything in the tree, contents first, unlocking folders and files."""
    return contents_first(path, climb_flags=_FOLDER, look=_look, enter=partial(_enter, unlock))


def _look(folder: int, name: str) -> os.stat_result:
    found = os.lstat(name, dir_fd=folder)
    if (flags := getattr(found, "st_flags", 0)) & _LOCKS:
        kernel.set_flags(folder, name, flags & ~_LOCKS)
    return found


def _enter(unlock: int, entry: Entry) -> int:
    _permit(entry, unlock)
    folder, name, _ = entry
    return os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)


def _permit(entry: Entry, bits: int) -> None:
    folder, name, found = entry
    if found.st_mode & bits != bits:
        os.chmod(name, stat.S_IMODE(found.st_mode) | bits, dir_fd=folder, follow_symlinks=False)
