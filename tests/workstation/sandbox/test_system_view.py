"""A job reads the system's files as the machine has them, and no more of them than its account may."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import system_view
from idlepool.workstation.sandbox.enclosure import SYSTEM_PATHS
from idlepool.workstation.sandbox.interface import Level


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize("level", [Level.FULL])
def test_a_job_reads_each_file_whole_and_cannot_change_it(bench):
    files = list(filter(os.path.isfile, SYSTEM_PATHS))
    assert files
    for _ in range(2):  # The second finds nothing used up by the first.
        attempt = bench.run('cat "$@" > seen; for file; do [ -w $file ] && echo $file; done; exit 0', *files)
        assert (attempt.scratch / "seen").read_bytes() == b"".join(Path(file).read_bytes() for file in files)
        assert attempt.stdout == ""


def test_only_a_small_file_that_everyone_may_read_is_copied(tmp_path, monkeypatch):
    for name, size, mode in ("small", 10, 0o644), ("private", 10, 0o640), ("large", 1 << 20, 0o644):
        (tmp_path / name).write_bytes(bytes(size))
        (tmp_path / name).chmod(mode)
    small, private, large, _ = paths = [str(tmp_path / name) for name in ("small", "private", "large", "absent")]
    monkeypatch.setattr(system_view, "SYSTEM_PATHS", paths)
    monkeypatch.setattr(system_view, "_look_in", system_view._look_in.__wrapped__)
    with ExitStack() as opened:
        options, [source] = system_view.options(opened)
    assert options[2:] == ["--file", str(source), small, "--ro-bind", private, private, "--ro-bind", large, large]
