"""While a backup runs, the manager deletes no stored file, since the backup's copy of the queue may name it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from idlepool.errors import UserError
from idlepool.locks import try_lock

_LOCK = "backup.lock"
_PATIENCE_SECONDS = 10


@contextmanager
def may_delete_files(folder: Path) -> Iterator[bool]:
    """For the manager, which never waits: it tidies up later."""
    with try_lock(folder / _LOCK) or nullcontext() as lock:
        yield lock is not None


@contextmanager
def keeping_files(folder: Path) -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (lock := try_lock(folder / _LOCK)) is None:
        if time.monotonic() > deadline:
            raise UserError("another backup of this pool is under way", fix="Try again once it has ended.")
        time.sleep(0.05)
    with lock:
        yield
