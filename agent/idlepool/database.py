"""SQLite files that survive a power cut, and open in every later release."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from idlepool.errors import UserError
from idlepool.full_disk import is_full

_PAGES_A_COMMIT = 256
_COMMITS_OF_A_SHRINKING = 64


class DiskFull(UserError, sqlite3.OperationalError):
    """Nothing was changed, and the same may work once there is room."""

    def __init__(self, path: Path | str) -> None:
        super().__init__("cannot write this, since its disk is full", file=path, fix="Make room there.")


def open_database(path: Path | str, migrations: Sequence[str]) -> sqlite3.Connection:
    """The format version is the number of `migrations` applied. Add to the end; never change one that has shipped."""
    try:
        database = sqlite3.connect(path, isolation_level=None, timeout=30)
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA fullfsync = ON")  # For macOS; others ignore it.
        if _version(database) != len(migrations):
            _migrate(database, path, migrations)
    except sqlite3.DatabaseError as failure:
        if _is_for_want_of_room(failure, path):
            raise DiskFull(path) from None
        raise UserError(f"cannot open this store: {failure}", file=path) from None
    return database


def open_as_it_is(path: Path) -> sqlite3.Connection:
    """Of any format version. It is neither created nor migrated."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=30)


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    try:
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield database
    except sqlite3.OperationalError as failure:
        if _is_for_want_of_room(failure, path := _path_of(database)):
            raise DiskFull(path) from None
        raise


def shrink(database: sqlite3.Connection) -> None:
    """Gives up to 64 MiB of its unused room back to the disk, in commits that need little room themselves."""
    (unused,) = database.execute("PRAGMA freelist_count").fetchone()
    for _ in range(min(unused // _PAGES_A_COMMIT, _COMMITS_OF_A_SHRINKING)):
        with transaction(database):
            for _ in range(_PAGES_A_COMMIT):  # Asked for more at once, Python 3.11 stops after the first page.
                database.execute("PRAGMA incremental_vacuum(1)").fetchall()
    database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _path_of(database: sqlite3.Connection) -> str:
    try:
        return str(database.execute("PRAGMA database_list").fetchone()[2])
    except sqlite3.Error:
        return ""


def _is_for_want_of_room(failure: sqlite3.Error, path: Path | str) -> bool:
    """With no room for its shared memory or a new file, SQLite says only that something failed."""
    code = getattr(failure, "sqlite_errorcode", 0) & 0xFF
    is_vague = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    return isinstance(failure, DiskFull) or code == sqlite3.SQLITE_FULL or (is_vague and is_full(Path(path).parent))


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, path: Path | str, migrations: Sequence[str]) -> None:
    if _version(database) > len(migrations):
        database.close()
        raise UserError("a newer idlepool wrote this store", file=path, fix="Upgrade idlepool.")
    _lay_out(database)
    with transaction(database):
        for migration in migrations[_version(database) :]:
            for statement in migration.split(";"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")


def _lay_out(database: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock by itself, and two first commands may open a new store at once.
    for tries_left in reversed(range(100)):
        try:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")  # For `shrink`. Only an empty file takes it.
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as failure:
            if failure.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.02)
