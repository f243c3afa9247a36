"""Writing files so that a crash leaves the old content or the new, never a mixture."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from idlepool.accounts import set_access

_RENAME_WAITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def private_folder(path: Path) -> Path:
    """So are the folders above it that have to be made, since another caller may take one of them to be private."""
    if not path.is_dir():
        if path.parent != path and not path.parent.exists():
            private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        _keep_private(path)
    return path


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # A Mac's fsync leaves the data in the drive's cache. Network disks may offer nothing better.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def rename_over(source: Path, destination: Path) -> None:
    """Windows refuses while either file is open elsewhere, as it is for a moment in a reader or a virus scanner."""
    for seconds in _RENAME_WAITS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            os.replace(source, destination)
            return
        time.sleep(seconds)
    os.replace(source, destination)


def sync_folder(path: Path) -> None:
    if sys.platform == "win32":
        return  # NTFS journals its folders, and `os.open` cannot open one.
    folder = os.open(path, os.O_RDONLY)
    try:
        sync_file(folder)
    finally:
        os.close(folder)


@contextmanager
def replacing(
    path: Path, mode: int = 0o600, *, draft_name: str | None = None, syncs_folder: bool = True
) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place when the block ends well.

    A sole writer passes a fixed `draft_name`, so that its next try clears what a crash left behind.
    A writer of many files may sync their folder itself, once for all.
    """
    draft = path.with_name(draft_name or f".idlepool-{secrets.token_hex(6)}")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if not mode & 0o077:
                _keep_private(draft)
            yield file
            file.flush()
            sync_file(file.fileno())
        rename_over(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if syncs_folder:
        sync_folder(path.parent)


def write_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode) as file:
        file.write(content)


def _keep_private(path: Path) -> None:
    """Windows takes no notice of modes."""
    if sys.platform == "win32":
        set_access(path)
