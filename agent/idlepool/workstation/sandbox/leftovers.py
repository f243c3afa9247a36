"""Trees that a job has had. It may have left links, pipes, locked folders, or nesting past any limit on paths."""

import errno
import os
import stat
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"


def wipe(path: Path) -> None:
    """Remove the tree, if there is one."""
    for folder, name, mode in walk(path):
        (os.rmdir if stat.S_ISDIR(mode) else os.unlink)(name, dir_fd=folder)


def reclaim(path: Path) -> None:
    """Make every folder and plain file of the tree readable by the agent."""
    for folder, name, mode in walk(path):
        if stat.S_ISREG(mode) and not os.access(name, os.R_OK, dir_fd=folder):
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            try:
                _permit(handle, stat.S_IRUSR)
            finally:
                os.close(handle)


def walk(path: Path, unlock: int = stat.S_IRWXU) -> Generator[tuple[int, str, int], None, None]:
    """Yield (descriptor of its folder, name, mode) for everything in the tree, contents first, unlocking folders.

    Holds one folder open at a time, and climbs back by `..`, checking that it arrives where it came from.
    """
    try:
        folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    except FileNotFoundError:
        return
    names = [path.name]
    above: list[tuple[os.stat_result, str, list[str]]] = []
    try:
        while names or above:
            if not names:
                expected, name, names = above.pop()
                folder = _move(folder, os.open("..", os.O_PATH, dir_fd=folder))
                if not os.path.samestat(expected, os.fstat(folder)):
                    raise OSError(errno.EBUSY, "a folder was moved while in use", str(path))
                yield folder, name, stat.S_IFDIR
                continue
            name = names.pop()
            with suppress(FileNotFoundError):
                mode = os.lstat(name, dir_fd=folder).st_mode
                if stat.S_ISDIR(mode):
                    here, inner = os.fstat(folder), _enter(name, folder, unlock)
                    above.append((here, name, names))
                    folder = _move(folder, inner)
                    names = os.listdir(folder)
                else:
                    yield folder, name, mode
    finally:
        os.close(folder)


def _enter(name: str, folder: int, unlock: int) -> int:
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        _permit(handle, unlock)
        return os.open(".", os.O_RDONLY, dir_fd=handle)
    finally:
        os.close(handle)


def _move(old: int, new: int) -> int:
    os.close(old)
    return new


def _permit(handle: int, bits: int) -> None:
    if (mode := stat.S_IMODE(os.fstat(handle).st_mode)) & bits != bits:
        os.chmod(f"/proc/self/fd/{handle}", mode | bits)  # By name, chmod would follow a link.
