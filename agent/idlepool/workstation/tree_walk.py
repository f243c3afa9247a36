"""The way through a job's tree on Linux and macOS, with one folder open at a time, so that no depth is too great."""

import errno
import os
import stat
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from pathlib import Path

Entry = tuple[int, str, os.stat_result]
"""The descriptor of its folder, its name, and what it was when found."""


def contents_first(
    path: Path, *, climb_flags: int, look: Callable[[int, str], os.stat_result], enter: Callable[[Entry], int]
) -> Generator[Entry, None, None]:
    """Everything in the tree. It climbs back by `..`, checking that it arrives where it came from.

    `enter` opens a folder for listing. Neither it nor `look` may follow a link.
    """
    try:
        here = os.open(path.parent, climb_flags)
    except FileNotFoundError:
        return
    # A name is still to be looked at. A tuple is the way back up: the folder being left, and the one above it.
    pending: list[str | tuple[str, os.stat_result, os.stat_result]] = [path.name]
    try:
        while pending:
            step = pending.pop()
            if isinstance(step, tuple):
                name, found, above = step
                here = _move(here, os.open("..", climb_flags, dir_fd=here))
                if not os.path.samestat(above, os.fstat(here)):
                    raise OSError(errno.EBUSY, "a folder was moved while in use", str(path))
                yield here, name, found
                continue
            with suppress(FileNotFoundError):
                found = look(here, step)
                if stat.S_ISDIR(found.st_mode):
                    above, here = os.fstat(here), _move(here, enter((here, step, found)))
                    pending.append((step, found, above))
                    pending += os.listdir(here)
                else:
                    yield here, step, found
    finally:
        os.close(here)


def remove_each(entries: Iterable[Entry]) -> None:
    for folder, name, found in entries:
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(name, dir_fd=folder)


def _move(old: int, new: int) -> int:
    os.close(old)
    return new
