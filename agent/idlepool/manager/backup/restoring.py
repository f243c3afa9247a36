"""Restoring a backup. It is unpacked, checked and rewound beside the manager's folder, and then takes its place."""

import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlepool.database import open_as_it_is, open_database
from idlepool.durable import private_folder, sync_folder
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.locks import is_locked, try_lock
from idlepool.manager.addresses import DEFAULT_LISTEN
from idlepool.manager.audit import Audit
from idlepool.manager.authority import Authority
from idlepool.manager.backup import archive, rewinding
from idlepool.manager.backup.archive import AUTHORITY, FILES, QUEUE
from idlepool.manager.enrolments import Enrolments
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol.credentials import find_credentials

_ELSEWHERE = "Set IDLEPOOL_HOME to a new folder for it."


class Restored(NamedTuple):
    taken_at: float
    jobs: int
    next_cluster: int
    users: list[str]
    machines: list[str]
    invites_cancelled: int
    listen: str
    set_aside: Path | None
    """Where the pool that was here has been put."""


class _Since(NamedTuple):
    """What the pool that is being replaced knows, if it can still be read."""

    last_cluster: int = 0
    revoked: Sequence[tuple[str]] = ()


def restore(home: Home, path: Path, *, replace: bool = False, revoke: Sequence[str] = ()) -> Restored:
    folder, draft = home.manager_folder, home.state / "manager.restoring"
    with archive.reading(path) as reader:
        if (lock := try_lock(private_folder(home.state) / "restore.lock")) is None:
            raise UserError("another restore into this home is under way")
        with lock:
            shutil.rmtree(draft, ignore_errors=True)
            try:
                private_folder(private_folder(draft) / FILES)
                reader.extract(AUTHORITY, draft)
                _check_place(home, path, Authority(draft).certificate_pem, replace=replace)
                _unpack(reader, draft)
                restored = _rewound(draft, path, reader.manifest.taken_at, _known_since(folder), revoke)
                _check_place(home, path, Authority(draft).certificate_pem, replace=replace)
                return restored._replace(set_aside=_put_in_place(draft, folder))
            except (OSError, sqlite3.Error) as failure:
                raise UserError(f"nothing was restored: {failure}", file=home.state) from None
            finally:
                shutil.rmtree(draft, ignore_errors=True)


def _check_place(home: Home, path: Path, authority: str, *, replace: bool) -> None:
    folder = home.manager_folder
    if (credentials := find_credentials(home)) and credentials.authority != authority:
        raise UserError("this is a backup of another pool than the one that this home is in", file=path, fix=_ELSEWHERE)
    if not folder.exists():
        return
    if is_locked(folder / "lock"):
        raise UserError("this home's manager is running", fix="Stop it first.")
    if (folder / QUEUE).exists() and not replace:
        fix = "To go back to the backup, and have the present state set aside, give --replace."
        raise UserError("there is a pool here already", file=folder, fix=fix)


def _unpack(reader: archive.ArchiveReader, draft: Path) -> None:
    if reader.size > (free := shutil.disk_usage(draft).free):
        raise OSError(f"its disk has {free >> 20:,} MiB free, and {-(-reader.size >> 20):,} MiB are needed")
    for name in {QUEUE, *reader.manifest.contents} - {AUTHORITY}:
        reader.extract(name, draft)
    sync_folder(draft / FILES)


def _known_since(folder: Path) -> _Since:
    with suppress(sqlite3.Error), closing(open_as_it_is(folder / QUEUE)) as database:
        revoked = database.execute("SELECT id FROM enrolments WHERE revoked").fetchall()
        return _Since(rewinding.last_cluster(database), revoked)
    return _Since()


def _rewound(draft: Path, path: Path, taken_at: float, since: _Since, revoke: Sequence[str]) -> Restored:
    try:
        database = open_database(draft / QUEUE, MIGRATIONS)
    except UserError as refusal:
        raise UserError(refusal.cause, file=path, fix=refusal.fix) from None
    with closing(database):
        try:
            rewound = rewinding.rewind(database, taken_at, time.time(), since.last_cluster)
        except msgspec.DecodeError as damage:
            raise UserError(f"the queue in this backup is damaged: {damage}", file=path) from None
        for name in revoke:
            Enrolments(database).revoke(name, time.time())
        told = f"the backup of {datetime.fromtimestamp(taken_at):%Y-%m-%d %H:%M}" + ", revoking " * bool(revoke)
        Audit(database).record(None, "", "restore", told + ", ".join(revoke), time.time())
        database.executemany("UPDATE enrolments SET revoked = 1 WHERE id = ?", since.revoked)
        database.execute(
            "DELETE FROM records WHERE kind = 'machine' AND name IN (SELECT id FROM enrolments WHERE revoked)"
        )
        members = database.execute("SELECT DISTINCT role, name FROM enrolments WHERE NOT revoked ORDER BY 2").fetchall()
        return Restored(
            taken_at,
            database.execute("SELECT count(*) FROM jobs").fetchone()[0],
            rewound.leapt_to + 1,
            [name for role, name in members if role == "user"],
            [name for role, name in members if role == "machine"],
            rewinding.cancel_invites(database, time.time()),
            QueueStore(database).setting("listen") or DEFAULT_LISTEN,
            None,
        )


def _put_in_place(draft: Path, folder: Path) -> Path | None:
    aside = None
    sync_folder(draft)
    if folder.exists():
        aside = folder.rename(folder.with_name(f"manager.replaced-{datetime.now():%Y%m%d-%H%M%S}"))
    draft.rename(folder)
    sync_folder(folder.parent)
    return aside
