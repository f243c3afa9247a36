"""The home's record of its DAGs: each as it was submitted, and every event of its run."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from idlepool.database import open_database, transaction
from idlepool.durable import private_folder
from idlepool.home import Home
from idlepool.submitter.dag import events

if TYPE_CHECKING:
    from idlepool.submitter.dag.core import DagCore

_MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, path BLOB NOT NULL, recorded_at REAL NOT NULL, ended_at REAL, terms BLOB NOT NULL
    );
    CREATE UNIQUE INDEX unfinished_runs ON runs (path) WHERE ended_at IS NULL;
    CREATE TABLE snapshots (run INTEGER PRIMARY KEY, dag BLOB NOT NULL);
    CREATE TABLE environments (run INTEGER PRIMARY KEY, variables BLOB NOT NULL);
    CREATE TABLE events (position INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, event BLOB NOT NULL);
    CREATE INDEX events_of_runs ON events (run);
    CREATE TABLE nodes (cluster INTEGER PRIMARY KEY, run INTEGER NOT NULL);
    CREATE INDEX nodes_of_runs ON nodes (run)
    """,
)
_KEPT_SECONDS = 30 * 86400
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(events.Event).decode


class Terms(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a DAG was submitted."""

    key: str
    """Random. The submit keys of its nodes begin with it."""
    batch_name: str = ""
    max_jobs: int | None = None
    ignores_rescues: bool = False
    priority: int = 0
    """That of the SUBDAG nodes that it runs under."""
    depth: int = 0
    """How many those are."""


class Heading(NamedTuple):
    id: int
    path: str
    recorded_at: float
    ended_at: float | None


class Journal:
    def __init__(self, home: Home) -> None:
        self._database = open_database(private_folder(home.shadow_folder) / "dags.sqlite", _MIGRATIONS)
        self._database.execute("PRAGMA secure_delete = ON")

    @staticmethod
    def exists(home: Home) -> bool:
        return (home.shadow_folder / "dags.sqlite").exists()

    def close(self) -> None:
        self._database.close()

    def begin(
        self, run: int, path: Path, terms: Terms, snapshot: bytes, environ: dict[str, str], now: float
    ) -> Heading | None:
        """Before the manager hears of it. If another run of the file is unfinished, it only returns that."""
        variables = _encode({os.fsencode(name): os.fsencode(value) for name, value in environ.items()})
        with transaction(self._database) as database:
            if (rival := self.latest_of(path)) and rival.ended_at is None:
                return None if self.terms(rival.id).key == terms.key and rival.id == run else rival
            old = database.execute("SELECT id FROM runs WHERE ended_at < ?", (now - _KEPT_SECONDS,)).fetchall()
            for each in (run, *(number for (number,) in old)):
                self._delete(each)
            row = run, _identity(path), now, _encode(terms)
            database.execute("INSERT INTO runs VALUES (?, ?, ?, NULL, ?)", row)
            database.execute("INSERT INTO snapshots VALUES (?, ?)", (run, snapshot))
            database.execute("INSERT INTO environments VALUES (?, ?)", (run, variables))
        return None

    def discard(self, run: int) -> None:
        with transaction(self._database):
            self._delete(run)

    def append(self, entries: Iterable[tuple[int, events.Event]]) -> None:
        with transaction(self._database) as database:
            for run, event in entries:
                database.execute("INSERT INTO events VALUES (NULL, ?, ?)", (run, _encode(event)))
                if isinstance(event, events.Prepared):
                    database.executemany("REPLACE INTO nodes VALUES (?, ?)", ((each, run) for each in event.sizes))
                elif isinstance(event, events.Concluded):
                    database.execute("UPDATE runs SET ended_at = ? WHERE id = ?", (event.at, run))
                    for table in ("nodes", "environments"):  # The variables may hold secrets.
                        database.execute(f"DELETE FROM {table} WHERE run = ?", (run,))

    def end(self) -> int:
        """The position of the last event."""
        return int(self._database.execute("SELECT max(position) FROM events").fetchone()[0] or 0)

    def after(self, position: int) -> list[tuple[int, int, events.Event]]:
        """Each with its position and its run."""
        query = "SELECT position, run, event FROM events WHERE position > ? ORDER BY position"
        return [(at, run, _decode(event)) for at, run, event in self._database.execute(query, (position,))]

    def replayed(self, run: int, through: int | None = None) -> "DagCore":
        from idlepool.formats.dag import Dag
        from idlepool.submitter.dag.core import DagCore

        (snapshot,) = self._database.execute("SELECT dag FROM snapshots WHERE run = ?", (run,)).fetchone()
        core = DagCore(Dag.from_snapshot(snapshot), run, self.terms(run).max_jobs)
        core.replay(self._events(run, self.end() if through is None else through))
        return core

    def terms(self, run: int) -> Terms:
        (terms,) = self._database.execute("SELECT terms FROM runs WHERE id = ?", (run,)).fetchone()
        return msgspec.msgpack.decode(terms, type=Terms)

    def environ(self, run: int) -> dict[str, str]:
        row = self._database.execute("SELECT variables FROM environments WHERE run = ?", (run,)).fetchone()
        variables = msgspec.msgpack.decode(row[0], type=dict[bytes, bytes]) if row else {}
        return {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}

    def run_above(self, cluster: int) -> int | None:
        """The unfinished run of which the cluster is a node."""
        row = self._database.execute("SELECT run FROM nodes WHERE cluster = ?", (cluster,)).fetchone()
        return int(row[0]) if row else None

    def heading(self, run: int) -> Heading | None:
        return next(iter(self._headings("WHERE id = ?", run)), None)

    def unfinished(self) -> list[Heading]:
        return self._headings("WHERE ended_at IS NULL")

    def latest_of(self, path: Path) -> Heading | None:
        order = "ended_at IS NULL DESC, recorded_at DESC"
        return next(iter(self._headings(f"WHERE path = ? ORDER BY {order} LIMIT 1", _identity(path))), None)

    def last_ended(self) -> Heading | None:
        return next(iter(self._headings("WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 1")), None)

    def _headings(self, condition: str, *values: object) -> list[Heading]:
        rows = self._database.execute(f"SELECT id, path, recorded_at, ended_at FROM runs {condition}", values)
        return [Heading(run, os.fsdecode(path), *times) for run, path, *times in rows]

    def _events(self, run: int, through: int) -> Iterator[events.Event]:
        query = "SELECT event FROM events WHERE run = ? AND position <= ? ORDER BY position"
        return (_decode(event) for (event,) in self._database.execute(query, (run, through)))

    def _delete(self, run: int) -> None:
        self._database.execute("DELETE FROM runs WHERE id = ?", (run,))
        for table in ("snapshots", "environments", "events", "nodes"):
            self._database.execute(f"DELETE FROM {table} WHERE run = ?", (run,))


def _identity(path: Path) -> bytes:
    return os.fsencode(os.path.realpath(path))
