"""HTCondor's habits, against a real pool."""

import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from rigs.pool import IDLEPOOL

UNTIL_TOLD = "while [ ! -e go ]; do sleep 0.1; done"


def start(account, *arguments, **streams):
    return subprocess.Popen([IDLEPOOL, *arguments], cwd=account.folder, env=account.env, **streams)


@pytest.mark.slow
def test_the_queue_is_shown_and_changed_as_in_htcondor(pool):
    alice, bob = pool.researcher("alice"), pool.researcher("bob")
    alice.submit_script("true", "batch_name = sweep", "queue 4")
    bob.submit_script("true")
    assert alice.run("hold", "1.1", "-reason", "wrong input") == "Job 1.1 held.\n"
    assert alice.run("rm", "-const", "ProcId == 3") == "Job 1.3 removed.\n"
    alice.attempt("wait", "1.3")

    _, row, _, totals, waiting, held = alice.run("q").splitlines()
    assert row.split()[:2] + row.split()[4:] == ["alice", "sweep", "1", "_", "2", "1", "4", "1.0-2"]
    assert "3 jobs; 0 completed, 0 removed, 2 idle, 0 running, 1 held" in totals
    assert "no workstation is connected" in waiting and "wrong input" in held
    heading, *rows = alice.run("q", "-nobatch", "-all").split("\n\n")[0].splitlines()
    assert heading.startswith(" ID ")
    assert [(row.split()[0], row.split()[5]) for row in rows] == [
        ("1.0", "I"),
        ("1.1", "H"),
        ("1.2", "I"),
        ("2.0", "I"),
    ]
    assert "wrong input" in alice.run("q", "-hold").splitlines()[1]
    assert alice.run("q", "bob", "-af:j", "Owner") == "2.0 bob\n"
    assert alice.run("q", "1.0", "1.3", "99", "-af:jr", "JobStatus") == "1.0 1\n"
    assert alice.run("q", "1.0").splitlines()[1].split()[4:] == ["_", "_", "1", "_", "1", "1.0"]
    assert "there is no job 99" in alice.refused("q", "99")
    assert "has left the queue" in alice.run("q", "1.3")
    assert alice.json("history", "-limit", "1", "-af", "ProcId") == [{"ProcId": 3}]

    alice.run("prio", "-p", "10", "1.0")
    alice.run("prio", "-3", "1")
    alice.run("qedit", "1", "RequestMemory", "2 * 256", "Note", '"a b"')
    assert alice.run("q", "-idle", "-af:,", "JobPrio", "RequestMemory", "Note") == "7, 512, a b\n-3, 512, a b\n"
    assert "Did you mean RequestMemory" in alice.refused("qedit", "1", "request_memory", "1")
    assert "only they or an administrator" in alice.refused("rm", "bob")
    assert "there is no job 99" in alice.refused("rm", "1", "99")
    assert alice.run("rm", "-all") == "3 jobs removed.\n"
    assert pool.manager.run("hold", "bob") == "Job 2.0 held.\n"


@pytest.mark.slow
def test_a_running_job_is_seen_vacated_and_waited_for_with_a_bar(pool):
    desk, researcher = pool.workstation("desk"), pool.researcher()
    assert researcher.run("status", "-avail", "-af", "Name") == "desk\n"
    researcher.submit_script(UNTIL_TOLD)
    researcher.wait_for_events(0, 1)
    assert researcher.run("q", "-run").splitlines()[1].endswith("desk")
    assert researcher.run("vacate", "1") == "Job 1.0 vacated.\n"
    researcher.wait_for_events(0, 1, 4, 1)
    assert "researcher (1)" in researcher.run("status", "-claimed")
    assert researcher.run("status", "DESK").splitlines()[-1].split() == ["Total", "1", "0", "1", "0", "0"]
    assert "Did you mean desk?" in researcher.refused("status", "dsek")
    assert researcher.json("status", "-constraint", "TotalCpus < 0") == []

    screen, terminal = pty.openpty()
    with start(researcher, "wait", "job.log", "-timeout", "60", stdout=terminal, stderr=terminal) as waiting:
        os.close(terminal)
        shown = b""
        while b"0 of 1 jobs" not in shown:
            shown += os.read(screen, 4096)
        desk.tell_job()
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert waiting.returncode == 0 and b"Job 1.0 finished with exit code 0" in shown


@pytest.mark.slow
def test_wait_outlasts_retries_and_ends_for_jobs_left_in_the_queue(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    researcher.submit_script("exit 3", "max_retries = 2\nleave_in_queue = true")
    assert researcher.run("wait", "1", "-timeout", "60") == "Job 1.0 finished with exit code 3\n"
    assert researcher.run("q", "-af", "JobStatus", "NumJobStarts") == "4 3\n"


def test_watch_follows_the_queue_and_a_closed_pipe_is_quiet(pool):
    researcher = pool.researcher()
    researcher.submit_script("true")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(researcher, "q", "--watch", "-af", "JobStatus", **pipes) as watching:
        try:
            assert watching.stdout.readline() == b"1\n"
            researcher.run("hold", "1")
            assert b"5\n" in watching.stdout
        finally:
            watching.send_signal(signal.SIGINT)
    assert watching.returncode == 0
    for form in ("-long", "-json"):
        with start(researcher, "q", form, **pipes) as cut_short:
            cut_short.stdout.close()
            assert cut_short.stderr.read() == b""


@pytest.mark.needs("bash")
@pytest.mark.slow
def test_tab_completes_options_job_ids_and_machines(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    researcher.submit_script("true", "hold = true", "queue 2")

    def offers(line):
        script = f"""eval "$(idlepool completion bash)"; COMP_WORDS=(idlepool {line}); COMP_CWORD=2
            _idlepool_completion idlepool; echo "${{COMPREPLY[*]}}" """
        path = {"PATH": f"{Path(IDLEPOOL).parent}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-c", script], env=researcher.env | path, text=True).split()

    assert offers("q -nob") == ["-nobatch"]
    assert offers("rm ''") == ["1"]
    assert offers("release 1.") == ["1.0", "1.1"]
    assert offers("status d") == ["desk"]
