"""Stores of an earlier format are migrated, whole or not at all, and those of a later one are left alone."""

import sqlite3
from contextlib import closing

import pytest

from idlepool.database import open_database, shrink
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.manager.schema import MIGRATIONS
from idlepool.submitter.dag.journal import Journal
from idlepool.submitter.ledger import Ledger
from rigs import kept_files
from rigs.kept_release import RELEASES


def layout_of(database):
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master ORDER BY name")]
    return {name: database.execute(f"PRAGMA table_info({name})").fetchall() for name in tables}


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_a_managers_store_of_each_earlier_format_comes_out_as_a_new_one_with_its_rows(version, tmp_path):
    with closing(open_database(tmp_path / "store", MIGRATIONS[:version])) as earlier:
        earlier.execute("INSERT INTO enrolments (id, role, name, home, token_hash) VALUES ('1', 'user', 'a', 'h', 't')")
    with closing(open_database(tmp_path / "store", MIGRATIONS)) as migrated:
        assert migrated.execute("SELECT name, revoked FROM enrolments").fetchall() == [("a", 0)]
        with closing(open_database(":memory:", MIGRATIONS)) as new:
            assert layout_of(migrated) == layout_of(new)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_no_migration_has_changed_since_a_release_applied_it(release, tmp_path):
    def layouts(root):
        home = Home.at(root / "researcher/home")
        (queue := root / "manager/home/manager/queue.sqlite").parent.mkdir(parents=True, exist_ok=True)
        stores = open_database(queue, MIGRATIONS), Ledger(home)._database, Journal(home)._database
        found = list(map(layout_of, stores))
        for store in stores:
            store.close()
        return found

    kept_files.lay_out(release / "pool", tmp_path / "kept")
    assert layouts(tmp_path / "kept") == layouts(tmp_path / "new")


def test_a_migration_that_fails_leaves_a_store_that_the_earlier_release_still_opens(tmp_path):
    first = ["CREATE TABLE jobs (id); INSERT INTO jobs VALUES (7)"]
    open_database(tmp_path / "store", first).close()
    with pytest.raises(UserError, match="cannot open this store"):
        open_database(tmp_path / "store", [*first, "DELETE FROM jobs", "DROP TABLE absent"])
    with closing(open_database(tmp_path / "store", first)) as database:
        assert database.execute("SELECT id FROM jobs").fetchall() == [(7,)]


@pytest.mark.parametrize(("kind", "name"), [(Ledger, "ledger.sqlite"), (Journal, "dags.sqlite")])
def test_a_submitters_store_from_a_newer_release_is_refused_and_left_alone(kind, name, tmp_path):
    kind(home := Home.at(tmp_path)).close()
    with closing(sqlite3.connect(path := home.shadow_folder / name)) as database:
        database.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(UserError) as caught:
        kind(home)
    assert (str(caught.value), path.read_bytes()) == (
        f"{path}: a newer idlepool wrote this store. Upgrade idlepool.",
        before,
    )


def test_shrinking_gives_back_the_room_of_deleted_rows_and_keeps_the_others(tmp_path):
    with closing(open_database(tmp_path / "store", ["CREATE TABLE files (content)"])) as database:
        database.executemany("INSERT INTO files VALUES (?)", [(bytes(10 << 20),), (b"kept" * 5000,)])
        database.execute("DELETE FROM files WHERE rowid = 1")
        shrink(database)
        assert (tmp_path / "store").stat().st_size < 2 << 20
        assert database.execute("SELECT content FROM files").fetchall() == [(b"kept" * 5000,)]
