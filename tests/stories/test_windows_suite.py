"""Runs each file of tests/windows with a real Windows Python, under wine."""

from pathlib import Path

import pytest

from rigs.desktop import Desktop
from rigs.wine import Wine

ROOT = Path(__file__).parents[2]


@pytest.mark.needs("wine", "Xvfb")
@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("tests/windows/test_*.py")))
def test_under_wine(name, tmp_path):
    with Desktop(tmp_path / "x") as screen, Wine(tmp_path, screen.env) as windows:
        done = windows.run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", f"tests/windows/{name}", cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
