import os
import stat

import pytest

from idlepool.workstation.sandbox import reclaim, wipe


@pytest.fixture
def outside(tmp_path):
    """Locked, so that a chmod through a link would show."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "file").write_text("the owner's")
    (folder / "file").chmod(0)
    folder.chmod(0o500)
    yield folder
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "file")] == [0o500, 0]
    folder.chmod(0o700)


@pytest.fixture
def tree(tmp_path, outside):
    (locked := tmp_path / "tree" / "locked").mkdir(parents=True)
    (locked / "result").write_text("kept")
    (locked / "to-folder").symlink_to(outside)
    (locked / "to-file").symlink_to(outside / "file")
    (locked / "loop").symlink_to("loop")
    (locked / os.fsdecode(b"not \xff text\n")).touch()
    os.mkfifo(locked / "pipe", 0)
    for path in locked / "result", locked, locked.parent:
        path.chmod(0)
    yield locked.parent
    wipe(locked.parent)


def test_wipe_removes_links_pipes_and_locked_folders(tree):
    wipe(tree)
    assert not os.path.lexists(tree)


def test_reclaim_unlocks_folders_and_files(tree):
    reclaim(tree)
    assert (tree / "locked" / "result").read_text() == "kept"
    assert (tree / "locked" / "to-file").is_symlink()


def test_a_link_in_place_of_the_tree_is_not_followed(tmp_path, outside):
    (link := tmp_path / "link").symlink_to(outside)
    reclaim(link)
    wipe(link)
    assert not os.path.lexists(link)


@pytest.mark.parametrize("action", [wipe, reclaim])
def test_a_missing_path_is_fine(tmp_path, action):
    action(tmp_path / "missing")
    action(tmp_path / "missing" / "deeper")
    assert os.listdir(tmp_path) == []


def test_nesting_past_the_limits_on_paths_and_recursion(tmp_path):
    folder = os.open(tmp_path, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deep", dir_fd=folder)
        inner = os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(folder)
        folder = inner
    os.fchmod(folder, 0)
    reclaim(tmp_path / "deep")
    assert stat.S_IMODE(os.fstat(folder).st_mode) == 0o700
    os.close(folder)
    wipe(tmp_path / "deep")
    assert os.listdir(tmp_path) == []
