import sys
from types import SimpleNamespace

import pytest

from idlepool.cli import progress


@pytest.mark.parametrize(
    ("on_terminal", "seconds", "shown"),
    [(True, 10, "Uploading [#####---------------] 1.00 GB of 4.00 GB, 30 s left"), (True, 0.5, ""), (False, 10, "")],
)
def test_a_bar_shows_only_for_long_work_on_a_terminal(capsys, monkeypatch, on_terminal, seconds, shown):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, seconds]).__next__))
    with progress.bar("Uploading", 4 * 10**9, progress.BYTES) as advance:
        advance(10**9)
    assert capsys.readouterr() == ("", shown and f"\r{shown}\r{' ' * len(shown)}\r")
