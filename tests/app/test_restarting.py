"""The two restarters, one in Python and one for sh, keep the same rules."""

import subprocess

import pytest

from idlepool.app import restarting
from idlepool.app.install import linux_files


def in_python(command, folder):
    return restarting.keep_running(lambda: subprocess.call(command, cwd=folder))


def in_sh(command, folder):
    script = linux_files.restarting_script(command, folder / "it's $1 a.log")
    return subprocess.call(["/bin/sh", "-c", script], cwd=folder, timeout=60) == 0


@pytest.mark.parametrize("keep", [in_python, in_sh])
@pytest.mark.parametrize(
    ("ending", "short_life", "lives", "stops_by_itself"),
    [
        ("exit 0", 60, 1, True),
        ("[ $(wc -l <lives) = 3 ] || kill -9 $$", 60, 3, True),
        ("exit 1", 60, 5, False),
        ("[ $(wc -l <lives) = 8 ]", 0, 8, True),
    ],
    ids=["quits", "crashes twice", "cannot start", "fails now and then"],
)
def test_it_is_restarted_until_it_quits_or_plainly_cannot_start(
    tmp_path, monkeypatch, keep, ending, short_life, lives, stops_by_itself
):
    monkeypatch.setattr(restarting, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(restarting, "SHORT_LIFE_SECONDS", short_life)
    assert keep(["sh", "-c", f"echo >>lives; {ending}"], tmp_path) == stops_by_itself
    assert (tmp_path / "lives").read_text() == "\n" * lives
