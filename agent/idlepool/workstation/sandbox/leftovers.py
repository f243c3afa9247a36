"""Trees that a job has had. It may have left links, pipes, locked folders, or nesting past any limit on paths."""

import os
import stat
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.tree_walk import Entry, contents_first, remove_each


def wipe(path: Path) -> None:
    """Remove the tree, if there is one."""
    remove_each(walk(path))


def reclaim(path: Path) -> None:
    """Make every folder and plain file of the tree readable by the agent."""
    for folder, name, found in walk(path):
        if stat.S_ISREG(found.st_mode) and not os.access(name, os.R_OK, dir_fd=folder):
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            try:
                _permit(handle, stat.S_IRUSR)
            finally:
                os.close(handle)


def walk(path: Path, unlock: int = stat.S_IRWXU) -> Generator[Entry, None, None]:
    """Everything in the tree, contents first, unlocking folders."""
    return contents_first(path, climb_flags=os.O_PATH | os.O_DIRECTORY, look=_look, enter=partial(_enter, unlock))


def _look(folder: int, name: str) -> os.stat_result:
    return os.lstat(name, dir_fd=folder)


def _enter(unlock: int, entry: Entry) -> int:
    folder, name, _ = entry
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        _permit(handle, unlock)
        return os.open(".", os.O_RDONLY, dir_fd=handle)
    finally:
        os.close(handle)


def _permit(handle: int, bits: int) -> None:
    if (mode := stat.S_IMODE(os.fstat(handle).st_mode)) & bits != bits:
        os.chmod(f"/proc/self/fd/{handle}", mode | bits)  # By name, chmod would follow a link.
