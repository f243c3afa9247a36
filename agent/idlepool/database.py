"""SQLite files that survive a power cut, and open in every later release."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from idlepool.errors import UserError


def open_database(path: Path | str, migrations: Sequence[str]) -> sqlite3.Connection:
    """The format version is the number of `migrations` applied. Add to the end; never change one that has shipped."""
    try:
        database = sqlite3.connect(path, isolation_level=None, timeout=30)
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA fullfsync = ON")  # For macOS; others ignore it.
        if _version(database) != len(migrations):
            _migrate(database, path, migrations)
    except sqlite3.DatabaseError as failure:
        raise UserError(f"cannot open this store: {failure}", file=path) from None
    return database


def open_as_it_is(path: Path) -> sqlite3.Connection:
    """Of any format version. It is neither created nor migrated."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=30)


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield database


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, path: Path | str, migrations: Sequence[str]) -> None:
    if _version(database) > len(migrations):
        database.close()
        raise UserError("a newer idlepool wrote this store", file=path, fix="Upgrade idlepool.")
    _use_write_ahead_log(database)
    with transaction(database):
        for migration in migrations[_version(database) :]:
            for statement in migration.split(";"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock by itself, and two first commands may open a new store at once.
    for tries_left in reversed(range(100)):
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as failure:
            if failure.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.02)
