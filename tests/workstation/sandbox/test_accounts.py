"""The quick way from root to the jobs' account is taken only where it leaves nothing of root's."""

import os
import subprocess

import pytest

from idlepool.workstation.sandbox import accounts

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root changes account")
prefix_to_become = accounts.prefix_to_become.__wrapped__


def test_a_command_runs_as_the_account_and_in_no_other_group():
    command = [*prefix_to_become(64001, 64002), "/bin/sh", "-c", "id -u; id -G"]
    assert subprocess.check_output(command, extra_groups=[0, 4], text=True).split() == ["64001", "64002"]


@pytest.mark.parametrize(
    "script",
    ["exit 1", 'shift 3; exec "$@"', 'shift 3; exec setpriv --reuid=64001 --regid=64002 --keep-groups "$@"'],
    ids=["fails", "stays root", "keeps groups"],
)
def test_a_program_that_does_less_is_not_used(tmp_path, monkeypatch, script):
    (tmp_path / "unshare").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "unshare").chmod(0o700)
    monkeypatch.setattr(accounts, "_SYSTEM_PROGRAMS", str(tmp_path))
    assert prefix_to_become(64001, 64002) == []
