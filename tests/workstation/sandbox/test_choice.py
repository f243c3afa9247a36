import asyncio
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

import idlepool.workstation.sandbox
from idlepool.errors import UserError
from idlepool.workstation.sandbox import advice, find_sandbox, scratch, wipe
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.sandbox.launcher import landlock

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root keeps scratch outside its home")


@pytest.fixture
def find(tmp_path):
    found = []

    def find(home="home"):
        found.append(asyncio.run(find_sandbox(tmp_path / home / "scratch")))
        return found[-1]

    yield find
    for sandbox in found:
        sandbox.close()
        wipe(sandbox.scratch_root)


@pytest.fixture
def shadow_bubblewrap(monkeypatch):
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)  # Root runs bubblewrap as another account.

    def shadow(script):
        (folder / "bwrap").write_text(f"#!/bin/bash\n{script}")
        (folder / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder))

    yield shadow
    wipe(folder)


def test_the_public_surface():
    assert idlepool.workstation.sandbox.__all__ == ["find_sandbox", "reclaim", "wipe"]


@pytest.mark.needs("bubblewrap")
def test_bubblewrap_gives_the_full_sandbox_and_the_self_test_leaves_nothing(find):
    sandbox = find()
    assert (sandbox.level, sandbox.advice, os.listdir(sandbox.scratch_root)) == (Level.FULL, "", [])


@pytest.mark.needs("landlock")
def test_without_bubblewrap_the_sandbox_is_reduced(find, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    sandbox = find()
    assert sandbox.level is Level.REDUCED
    assert "apt install bubblewrap" in sandbox.advice


@pytest.mark.needs("landlock")
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'bwrap: Unknown option --disable-userns' >&2; exit 1", "version 0.8 or later"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "setting up uid map: Permission denied"),
        ("exit 0", "without a word"),
    ],
    ids=["old", "refused", "silent"],
)
def test_a_failing_bubblewrap_is_explained(find, shadow_bubblewrap, script, said):
    shadow_bubblewrap(script)
    sandbox = find()
    assert sandbox.level is Level.REDUCED
    assert said in sandbox.advice


@pytest.mark.needs("bubblewrap", "landlock")
def test_a_bubblewrap_that_runs_but_does_not_confine_is_not_trusted(find, shadow_bubblewrap):
    share_folder = 'case $word in --size) set -- "$@" --bind "$attempt" "$attempt";; */work) attempt=${word%/*};; esac'
    shadow_bubblewrap(
        f'for word; do shift; {share_folder}; set -- "$@" "$word"; done; exec {shutil.which("bwrap")} "$@"'
    )
    sandbox = find()
    assert sandbox.level is Level.REDUCED
    assert "could read a file outside its folder and write a file outside its folder" in sandbox.advice


def test_with_neither_there_is_no_sandbox(find, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(landlock, "version", lambda: 0)
    sandbox = find()
    assert sandbox.level is Level.NONE
    assert "apt install bubblewrap" in sandbox.advice
    assert "no Landlock" in sandbox.advice


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"kernel.apparmor_restrict_unprivileged_userns": "1"}, "/etc/apparmor.d/bwrap"),
        ({"user.max_user_namespaces": "0"}, "sysctl user.max_user_namespaces="),
        ({"kernel.unprivileged_userns_clone": "0"}, "sysctl kernel.unprivileged_userns_clone=1"),
        ({"user.max_user_namespaces": "9000"}, "containers"),
    ],
)
def test_the_advice_names_the_setting_that_is_in_the_way(settings, said):
    assert said in advice.how_to_get_full("bwrap: No permissions to create a new namespace", settings.get)


def test_each_home_has_one_private_scratch_root_which_keeps_results(find):
    first = find()
    (first.scratch_root / "result").touch()
    first.close()
    assert os.listdir(find().scratch_root) == ["result"]
    assert find("another").scratch_root != first.scratch_root
    assert not first.scratch_root.stat().st_mode & (stat.S_IRWXO | stat.S_IRGRP | stat.S_IWGRP)


@as_root
def test_an_empty_root_outside_the_home_is_removed(find):
    sandbox = find()
    sandbox.close()
    assert not sandbox.scratch_root.exists()


@as_root
@pytest.mark.parametrize("kind", ["link", "folder"])
def test_whatever_another_account_put_in_the_roots_place_is_not_used(find, tmp_path, kind):
    (root := find().scratch_root).rmdir()
    (planted := tmp_path / "planted").mkdir(mode=0o700)
    (planted / "false-result").touch()
    if kind == "link":
        root.symlink_to(planted)
    else:
        shutil.copytree(planted, root)
    os.lchown(root, 64000, 64000)
    try:
        assert find().scratch_root == root
        assert (os.listdir(root), root.lstat().st_uid, os.listdir(planted)) == ([], 0, ["false-result"])
    finally:
        for aside in root.parent.glob(f"{root.name}.*"):
            wipe(aside)


def test_a_root_that_cannot_be_made_is_a_plain_error(find, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_SHARED_FOLDER", tmp_path / "home")
    (tmp_path / "home").touch()
    with pytest.raises(UserError, match="cannot make the folder"):
        find()


def test_a_test_jobs_folder_is_swept_at_the_next_start_unless_it_is_in_use(find):
    sandbox = find()
    with sandbox.root.trial_folder() as in_use:
        find()
        assert in_use.exists()
    (in_use / "left by a crash").mkdir(parents=True)
    assert os.listdir(find().scratch_root) == []
