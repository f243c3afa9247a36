"""Backups as files: whole or absent, refused by name when they are wrong, and never restored over a pool in silence."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing

import pytest

from idlepool.database import open_database
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.manager.authority import Authority
from idlepool.manager.backup import archive, keeping
from idlepool.manager.backup.restoring import restore
from idlepool.manager.backup.saving import save
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol.credentials import Credentials, save_credentials
from rigs import kept_files
from rigs.kept_release import RELEASES
from rigs.pool import IDLEPOOL


@pytest.fixture
def old(tmp_path):
    kept_files.lay_out(RELEASES[-1] / "pool", tmp_path)
    return Home.at(tmp_path / "manager/home")


@pytest.fixture
def new(tmp_path):
    return Home.at(tmp_path / "new")


@pytest.fixture
def file(old, tmp_path):
    (path := tmp_path / "backups" / "pool.zip").parent.mkdir()
    save(old, path)
    return path


def stored(home):
    return {path.name: path.read_bytes() for path in (home.manager_folder / "files").iterdir()}


def sql(home, statement):
    with closing(sqlite3.connect(home.manager_folder / "queue.sqlite", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def rewrite(file, change):
    with zipfile.ZipFile(file) as before:
        members = {name: before.read(name) for name in before.namelist()}
    change(members)
    with zipfile.ZipFile(file, "w") as after:
        for name, content in members.items():
            after.writestr(name, content)


def refused_restore(home, file, **options):
    with pytest.raises(UserError) as caught:
        restore(home, file, **options)
    assert not list(home.state.glob("manager.*"))
    return str(caught.value)


def test_a_backup_and_what_is_restored_from_it_are_whole_and_private(old, new, file):
    restored = restore(new, file)
    assert (restored.users, restored.machines, restored.set_aside) == (["researcher"], ["workstation"], None)
    assert stored(new) == stored(old) != {}
    open_database(old.manager_folder / "queue.sqlite", MIGRATIONS).close()  # A restore brings it up to date too.
    for table in ("clusters", "history", "enrolments", "file_grants"):
        assert sql(new, f"SELECT * FROM {table}") == sql(old, f"SELECT * FROM {table}") != []
    assert not any(path.stat().st_mode & 0o077 for path in (file, new.manager_folder, *new.manager_folder.rglob("*")))
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_first_format_of_backup_is_restored_with_any_releases_store(release, new, tmp_path):
    kept_files.lay_out(release / "pool", tmp_path)
    folder = tmp_path / "manager/home/manager"
    names = ["authority.pem", "queue.sqlite", *(f"files/{path.name}" for path in (folder / "files").iterdir())]
    contents = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    with zipfile.ZipFile(tmp_path / "first.zip", "w") as first:
        for name in names:
            first.write(folder / name, name)
        first.writestr("idlepool-backup.json", json.dumps({"format": 1, "taken_at": 1e9, "contents": contents}))
    assert restore(new, tmp_path / "first.zip").jobs == 9


@pytest.mark.parametrize("content", [b"", b"my notes", b"PK\5\6" + bytes(18)])
def test_another_kind_of_file_is_no_backup(new, tmp_path, content):
    (file := tmp_path / "other.zip").write_bytes(content)
    assert refused_restore(new, file).startswith(f"{file}: this is not an idlepool backup")
    assert not new.state.exists()


def test_a_backup_that_is_cut_short_is_refused(new, file):
    file.write_bytes(file.read_bytes()[:-100])
    assert refused_restore(new, file).startswith(f"{file}: this backup is damaged")


def test_a_backup_whose_contents_would_begin_before_the_file_is_refused(new, file):
    whole = file.read_bytes()
    file.write_bytes(whole[:-3] + b"\x55" + whole[-2:])  # The top byte of where its list of members is.
    assert refused_restore(new, file).startswith(f"{file}: this backup is damaged")


@pytest.mark.slow
def test_no_spoiled_byte_gets_into_a_pool(old, new, file):
    whole, refusals = file.read_bytes(), 0
    for at in range(0, len(whole), len(whole) // 60):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            restore(new, file)
        except UserError as refusal:
            assert refusal.file == file, refusal
            assert not new.manager_folder.exists()
            refusals += 1
        else:  # A byte that means nothing, such as a member's date.
            assert stored(new) == stored(old)
            shutil.rmtree(new.state)
    assert refusals > 40


@pytest.mark.parametrize("member", ["queue.sqlite", "authority.pem", "idlepool-backup.json"])
@pytest.mark.parametrize("change", [lambda members, name: members.pop(name), lambda m, name: m.update({name: b"{}"})])
def test_a_member_that_is_missing_or_changed_is_refused(new, file, member, change):
    rewrite(file, lambda members: change(members, member))
    assert refused_restore(new, file).startswith(f"{file}: this ")


def test_a_backup_names_nothing_outside_the_pool(new, file):
    def add_stray(members):
        manifest = json.loads(members["idlepool-backup.json"])
        manifest["contents"]["../stray"] = hashlib.sha256(b"x").hexdigest()
        members.update({"../stray": b"x", "idlepool-backup.json": json.dumps(manifest)})

    rewrite(file, add_stray)
    assert "is damaged" in refused_restore(new, file)
    assert not (new.state / "stray").exists()


def test_a_newer_releases_backup_or_store_is_refused(old, new, file):
    rewrite(file, lambda members: members.update({"idlepool-backup.json": '{"format": 2}'}))
    assert refused_restore(new, file) == f"{file}: a newer idlepool wrote this backup. Upgrade idlepool."
    sql(old, "PRAGMA user_version = 999")
    save(old, file)
    assert refused_restore(new, file) == f"{file}: a newer idlepool wrote this store. Upgrade idlepool."


def test_a_pool_is_replaced_only_when_asked_and_stopped_and_is_then_kept(old, file):
    assert "there is a pool here already" in refused_restore(old, file)
    with try_lock(old.manager_folder / "lock"):
        assert "manager is running" in refused_restore(old, file, replace=True)
    sql(old, "UPDATE enrolments SET revoked = 1 WHERE name = 'researcher'")
    sql(old, f"INSERT INTO reservations VALUES ({10**12}, 'home', 'key')")
    before = (old.manager_folder / "queue.sqlite").read_bytes()
    restored = restore(old, file, replace=True)
    assert (restored.set_aside / "queue.sqlite").read_bytes() == before
    assert restored.users == [], "whoever it had revoked stays out"
    assert restored.next_cluster > 10**12


def test_a_pool_whose_queue_is_ruined_is_replaced(old, file):
    (old.manager_folder / "queue.sqlite").write_bytes(b"ruined" * 1000)
    with pytest.raises(UserError, match=r"no backup was written: cannot copy .*The earlier one is as it was"):
        save(old, file)
    assert restore(old, file, replace=True).jobs == 9


def test_a_home_of_another_pool_is_not_restored_into(new, file, tmp_path):
    save_credentials(new, Credentials.blank((), Authority(tmp_path).certificate_pem))
    assert refused_restore(new, file, replace=True).startswith(f"{file}: this is a backup of another pool")


def test_members_can_be_put_out_before_the_manager_starts_and_open_invites_end(old, new, file):
    sql(old, "UPDATE invites SET uses_left = 1, expires = 1e11")
    save(old, file)
    assert "no user or machine in this pool is called 'typo'" in refused_restore(new, file, revoke=["typo"])
    restored = restore(new, file, revoke=["workstation"])
    roster = "SELECT name FROM records WHERE kind = 'machine'"
    assert sql(old, roster) and not sql(new, roster)
    assert (restored.machines, restored.invites_cancelled) == ([], 2)
    assert sql(new, "SELECT * FROM invites WHERE NOT revoked") == []


def test_a_bad_file_in_the_store_is_named_and_costs_no_backup(old, new, file):
    gone, spoiled, *good = sorted((old.manager_folder / "files").iterdir())
    gone.unlink()
    spoiled.write_bytes(b"spoiled")
    assert sorted(save(old, file).left_out) == [gone, spoiled]
    restore(new, file)
    assert sorted(stored(new)) == [path.name for path in good]


def test_a_backup_replaces_only_a_backup(old, new, tmp_path):
    (thesis := tmp_path / "thesis.zip").write_text("years of work")
    for home, path, cause in (
        (old, thesis, "not an earlier backup"),
        (old, tmp_path, "this is a folder"),
        (old, tmp_path / "unmounted/pool.zip", "no such folder"),
        (old, old.manager_folder / "pool.zip", "the manager's own folder"),
        (new, tmp_path / "pool.zip", "there is no pool here"),
    ):
        with pytest.raises(UserError, match=cause):
            save(home, path)
    assert thesis.read_text() == "years of work"


def test_no_file_may_be_deleted_while_a_backup_reads(old, file, monkeypatch):
    def add(writer, name, path):
        with keeping.may_delete_files(old.manager_folder) as may_delete:
            answers.add(may_delete)
        return real_add(writer, name, path)

    answers, real_add = set(), archive.ArchiveWriter.add
    monkeypatch.setattr(archive.ArchiveWriter, "add", add)
    save(old, file)
    with keeping.may_delete_files(old.manager_folder) as may_delete:
        assert (answers, may_delete) == ({False}, True)


@pytest.mark.slow
def test_a_write_that_fails_midway_leaves_the_earlier_backup(old, file):
    content = os.urandom(1 << 20)
    (old.manager_folder / "files" / (name := hashlib.sha256(content).hexdigest())).write_bytes(content)
    sql(old, f"INSERT INTO file_grants (sha256, user, last_used) VALUES ('{name}', 'researcher', 0)")
    before = file.read_bytes()
    command = ["prlimit", f"--fsize={1 << 19}", IDLEPOOL, "backup", file]
    done = subprocess.run(command, env=os.environ | {"IDLEPOOL_HOME": str(old.state)}, capture_output=True, text=True)
    assert done.stderr == f"idlepool: no backup was written: {file}: File too large. The earlier one is as it was.\n"
    assert (done.returncode, file.read_bytes(), list(file.parent.iterdir())) == (1, before, [file])


@pytest.mark.needs("bubblewrap")
def test_a_full_disk_is_said_plainly_and_nothing_is_left_on_it(old, file, tmp_path):
    (small := tmp_path / "small").mkdir()
    script = '"$0" backup "$1/pool.zip"; IDLEPOOL_HOME="$1" "$0" restore "$2"; ls -A "$1"'
    command = ["bwrap", "--dev-bind", "/", "/", "--size", "16384", "--tmpfs", small, "sh", "-c", script]
    environment = os.environ | {"IDLEPOOL_HOME": str(old.state)}
    done = subprocess.run([*command, IDLEPOOL, small, file], env=environment, capture_output=True, text=True)
    backup_said, restore_said = done.stderr.splitlines()
    assert f"no backup was written: {small}/pool.zip: its disk has 0 MiB free, and 1 MiB are needed" in backup_said
    assert "nothing was restored: its disk has 0 MiB free" in restore_said
    assert done.stdout.split() == ["restore.lock"]
