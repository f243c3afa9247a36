"""`idlepool tail`, on a real pool."""

import os
import pty
import subprocess

import pytest

from rigs.pool import ALWAYS, IDLEPOOL
from rigs.waiting import wait_until

UNTIL_TOLD = "until [ -e go ]; do sleep 0.05; done"


def on_a_terminal(account, *arguments):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run([IDLEPOOL, *arguments], env=account.env, stdout=terminal, check=True, timeout=60)
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(screen.fileno(), 1000)
        return shown


@pytest.mark.slow
def test_only_its_owner_and_the_administrator_see_the_end_of_a_jobs_output(pool):
    alice = pool.researcher("alice")
    alice.submit_script(rf"seq 100000; printf '\033[31mred\033]0;title\007\n' >&2; touch ready; {UNTIL_TOLD}")
    assert "job 1.0 is waiting to start" in alice.refused("tail", "1")
    desk = pool.workstation("desk")
    wait_until(lambda: list(desk.scratch_root.glob("*/work/ready")), "the job to write")
    alice.wait_for_job(NumJobStarts=1)
    lines = pool.manager.run("tail", "1.0").split()
    assert 100 < len(lines) < 1000 and lines == [str(number) for number in range(100001 - len(lines), 100001)]
    assert alice.run("tail", "--stderr", "1") == "\033[31mred\033]0;title\007\n"
    assert on_a_terminal(alice, "tail", "--stderr", "1") == b"red\\x1b]0;title\\x07\r\n"
    assert "only they or an administrator" in pool.researcher("bob").refused("tail", "1")
    assert "there is no job 9" in alice.refused("tail", "9")


@pytest.mark.slow
def test_following_goes_with_the_job_to_another_machine_and_ends_with_it(pool, tmp_path):
    alice, first = pool.researcher("alice"), pool.workstation("first")
    alice.submit_script(f"echo begun; {UNTIL_TOLD}; echo ended")
    shown = tmp_path / "shown"
    with shown.open("w") as file:
        following = subprocess.Popen([IDLEPOOL, "tail", "-f", "1"], env=alice.env, stdout=file, stderr=subprocess.PIPE)
    with following:
        try:
            wait_until(lambda: shown.read_text() == "begun\n", "the first run's output")
            second = pool.workstation("second", ALWAYS)
            first.run("pause")
            wait_until(lambda: shown.read_text() == "begun\n" * 2, "the second run's output")
            second.tell_job()
            said = following.communicate(timeout=60)[1].decode()
        finally:
            following.kill()
    assert (following.returncode, shown.read_text()) == (0, "begun\nbegun\nended\n")
    assert "is running on second. Its output starts over." in said
    assert f"is in {alice.folder / 'out.0'}" in alice.attempt("tail", "1").stderr
