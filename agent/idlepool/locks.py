"""A lock on a file, which the system lifts when its holder dies. A library for this would cost the agent 2 MiB."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path) -> BinaryIO | None:
    """The open file, which holds the lock until it is closed. None if another has it."""
    with ExitStack() as unless_locked:
        file = unless_locked.enter_context(path.open("ab"))
        if not lock_open_file(file):
            return None
        unless_locked.pop_all()
        return file


def lock_open_file(file: BinaryIO) -> bool:
    """False if another has it. Except on Windows, processes that have inherited the file hold the lock too."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)  # The lock is on a byte, counted from here.
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as failure:
        if isinstance(failure, BlockingIOError | PermissionError) or not failure.errno:  # Wine gives no number.
            return False
        raise
    return True


def is_locked(path: Path) -> bool:
    if lock := try_lock(path):
        lock.close()
    return lock is None
