"""Taking a backup. It reads the manager's folder from another process, and changes nothing that the manager reads."""

import errno
import hashlib
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from idlepool.accounts import is_ours
from idlepool.database import open_as_it_is
from idlepool.durable import private_folder, replacing
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.manager.authority import Authority
from idlepool.manager.backup import archive
from idlepool.manager.backup.archive import AUTHORITY, FILES, QUEUE
from idlepool.manager.backup.keeping import keeping_files

_ROOM_LEFT_FOR_THE_MANAGER_BYTES = 128 << 20


class Saved(NamedTuple):
    jobs: int
    files: int
    size: int
    left_out: list[Path]
    """Stored files that were already missing or damaged."""


def save(home: Home, path: Path) -> Saved:
    folder = home.manager_folder
    _check(folder, path)
    # The same for each backup of one pool, so that the next clears away what a killed one left.
    draft = f".idlepool-backup-{hashlib.sha256(Authority(folder).certificate_der).hexdigest()[:8]}"
    try:
        with keeping_files(folder), _scratch(path.with_name(f"{draft}.queue")) as scratch:
            (path.parent / draft).unlink(missing_ok=True)
            _check_room(folder, path, [folder / QUEUE])
            taken_at = time.time()
            jobs, stored = _snapshot(folder, scratch / QUEUE)
            _check_room(folder, path, [scratch / QUEUE, *stored])
            with replacing(path, draft_name=draft) as file, archive.writing(file, taken_at) as writer:
                writer.add(AUTHORITY, folder / AUTHORITY)
                writer.add(QUEUE, scratch / QUEUE)
                left_out = [each for each in stored if not _add_stored(writer, each)]
    except OSError as failure:
        raise _not_written(path, f"{failure.filename or path}: {failure.strerror}") from None
    except sqlite3.Error as failure:
        raise _not_written(path, f"cannot copy {folder / QUEUE}: {failure}") from None
    return Saved(jobs, len(stored) - len(left_out), path.stat().st_size, left_out)


def _check(folder: Path, path: Path) -> None:
    if not ((folder / QUEUE).exists() and (folder / AUTHORITY).exists()):
        raise UserError("there is no pool here", file=folder, fix="Run this on the manager's host, as its account.")
    if not is_ours(folder):
        # Or SQLite's side files, and the lock, could become ones that the manager cannot open.
        raise UserError("another account runs this manager", file=folder, fix="Run this as that account.")
    if path.is_dir():
        raise UserError("this is a folder", file=path, fix=f"Name a file, such as {path / 'pool.zip'}.")
    if not path.parent.is_dir():
        raise UserError("there is no such folder", file=path.parent)
    if path.resolve().is_relative_to(folder.resolve()):
        raise UserError("a backup cannot be kept in the manager's own folder", file=path)
    if path.exists() and not (path.is_file() and (not path.stat().st_size or archive.is_backup(path))):
        raise UserError("this is not an earlier backup, so it is not replaced", file=path, fix="Choose another name.")


def _check_room(folder: Path, path: Path, sources: list[Path]) -> None:
    needed = sum(each.stat().st_size for each in sources if each.exists())
    if folder.stat().st_dev == path.parent.stat().st_dev:
        needed += _ROOM_LEFT_FOR_THE_MANAGER_BYTES
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise OSError(errno.ENOSPC, f"its disk has {free >> 20:,} MiB free, and {-(-needed >> 20):,} MiB are needed")


def _snapshot(folder: Path, copy: Path) -> tuple[int, list[Path]]:
    """One read transaction, for which no writer waits. Returns the number of jobs, and the files that it names."""
    with closing(open_as_it_is(folder / QUEUE)) as live:
        live.execute("VACUUM INTO ?", (str(copy),))
    with closing(open_as_it_is(copy)) as snapshot:
        (jobs,) = snapshot.execute("SELECT count(*) FROM jobs").fetchone()
        hashes = snapshot.execute("SELECT DISTINCT sha256 FROM file_grants WHERE content IS NULL")
        return jobs, [folder / FILES / sha256 for (sha256,) in hashes]


def _add_stored(writer: archive.ArchiveWriter, path: Path) -> bool:
    """One bad file must not cost the pool its backups."""
    name = f"{FILES}/{path.name}"
    with suppress(FileNotFoundError):
        if writer.add(name, path) == path.name:
            return True
        del writer.contents[name]
    return False


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield private_folder(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _not_written(path: Path, cause: str) -> UserError:
    return UserError(f"no backup was written: {cause}", fix="The earlier one is as it was." if path.exists() else "")
