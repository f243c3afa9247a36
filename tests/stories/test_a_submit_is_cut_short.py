"""A submit that never hears the manager's answer, and is then run again."""

import subprocess
import sys

import pytest

from rigs.pool import Pool

# The real command, which dies at one point of the call that queues the jobs, or loses that call's answers.
DOOMED = """
import os, signal, sys, time
from idlepool.cli import main
from idlepool.protocol.https import Unreachable
from idlepool.protocol.pool_client import PoolClient

fate, real, lost = sys.argv.pop(1), PoolClient.submit, []

def submit(client, submission):
    if fate != "dies before":
        real(client, submission)
    if fate.startswith("dies"):
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "waits":
        print("queued", flush=True)
        sys.stdin.read()
    elif fate == "loses every answer" or not lost:
        lost.append(submission)
        raise Unreachable("the connection broke")

PoolClient.submit, time.sleep = submit, lambda seconds: None
main()
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        yield pool


@pytest.fixture
def user(pool):
    user = pool.researcher(f"user{len(pool.accounts)}")
    user.write("data", "first\n")
    user.write("job.sub", "shell = cat data\ntransfer_input_files = data\nlog = job.log\nqueue 2\n")
    return user


def doomed_submit(user, fate):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", DOOMED, fate, "submit", "job.sub"]
    return subprocess.Popen(command, cwd=user.folder, env=user.env, text=True, **pipes)


def outcome(user, fate):
    process = doomed_submit(user, fate)
    _, said = process.communicate()
    return process.returncode, said


def clusters(user):
    return sorted({job["ClusterId"] for job in user.jobs()})


def test_a_submit_that_was_killed_is_not_queued_again_by_the_next_but_by_the_one_after(user):
    assert outcome(user, "dies after")[0] == -9
    (cluster,) = clusters(user)
    again = user.attempt("submit", "job.sub")
    assert f"to cluster {cluster}." in again.stdout and "not queued again" in again.stderr
    assert clusters(user) == [cluster]
    user.wait_for_events(0, 0)
    user.run("submit", "job.sub")
    assert len(clusters(user)) == 2


@pytest.mark.slow
def test_a_lost_answer_is_asked_for_again(user):
    assert outcome(user, "loses one answer")[0] == 0
    assert len(user.jobs()) == 2
    user.wait_for_events(0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("fates", [["dies before"], ["loses every answer"], ["dies before", "dies after"]], ids=str)
def test_however_it_ended_running_it_again_leaves_one_cluster(pool, user, fates):
    for fate in fates:
        code, said = outcome(user, fate)
        assert code == -9 or "Run the same command again" in said
    pool.manager.kill()
    assert "cannot reach the manager" in user.refused("submit", "job.sub")
    pool.manager.start()
    user.run("submit", "job.sub")
    assert len(user.jobs()) == 2
    user.wait_for_events(0, 0)


@pytest.mark.slow
def test_jobs_whose_inputs_have_changed_since_are_new_and_the_earlier_ones_are_named(user):
    outcome(user, "dies after")
    user.write("data", "second\n")
    said = user.attempt("submit", "job.sub").stderr
    first, _ = clusters(user)
    assert f"cluster {first} was queued" in said and "queued as well" in said


@pytest.mark.slow
def test_jobs_that_were_removed_since_are_queued_afresh(user):
    outcome(user, "dies after")
    (removed,) = clusters(user)
    user.run("rm", removed)
    user.run("submit", "job.sub")
    assert clusters(user)[-1] > removed


@pytest.mark.slow
def test_a_like_submit_that_is_still_running_is_not_taken_for_a_dead_one(user):
    with doomed_submit(user, "waits") as first:
        assert first.stdout.readline() == "queued\n"
        user.run("submit", "job.sub")
        first.communicate()
    assert first.returncode == 0 and len(clusters(user)) == 2
    assert not list((user.home.shadow_folder / "unanswered").iterdir())
