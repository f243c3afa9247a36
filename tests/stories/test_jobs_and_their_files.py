"""What a researcher gets back, from jobs that go well and jobs that do not."""

import os
import shutil

import pytest

from rigs.pool import Marker
from rigs.waiting import wait_until


@pytest.fixture
def desk(pool):
    return pool.workstation("desk")


@pytest.fixture
def researcher(pool):
    return pool.researcher()


@pytest.mark.slow
def test_a_sweep_brings_every_output_home_once(desk, researcher):
    researcher.submit_script('echo "$1" > "result.$1"; echo "out $1"', "arguments = $(Process)", "queue 30")
    assert researcher.run("wait", "1") == "Job 1.0 finished with exit code 0 (likewise 29 others)\n"
    assert [researcher.read(f"result.{n}") for n in range(30)] == [f"{n}\n" for n in range(30)]
    assert [researcher.read(f"out.{n}") for n in range(30)] == [f"out {n}\n" for n in range(30)]
    assert sorted(researcher.events()) == [0] * 30 + [1] * 30 + [5] * 30
    assert researcher.json("q") == []
    assert len(researcher.json("history")) == 30


def test_arguments_environment_and_stdin_reach_the_job_as_text(desk, researcher):
    researcher.write("in.txt", "from stdin\n")
    commands = """arguments = "'two words' '`id`; é' ''"\nenvironment = "GREETING='a b'"\ninput = in.txt"""
    researcher.submit_script('printf "[%s]" "$@" "$GREETING" "$IDLEPOOL_HOME"; cat', commands)
    researcher.run("wait", "1")
    assert researcher.read("out.0") == "[two words][`id`; é][][a b][]from stdin\n"


def test_folders_travel_both_ways_and_untouched_inputs_stay(desk, researcher):
    researcher.write("data/deep/x", "x\n")
    researcher.write("flat/y", "y\n")
    edited = researcher.write("edited", "old\n")
    untouched = (researcher.folder / "data/deep/x").stat().st_ino
    script = "mkdir -p made/in; cat data/deep/x y > made/in/both; echo new > edited; cp job.sh tool; touch .hidden"
    researcher.submit_script(script, "transfer_input_files = data, flat/, edited")
    researcher.run("wait", "1")
    assert researcher.read("made/in/both") == "x\ny\n"
    assert edited.read_text() == "new\n"
    assert os.access(researcher.folder / "tool", os.X_OK)
    assert (researcher.folder / "data/deep/x").stat().st_ino == untouched
    assert not (researcher.folder / "y").exists() and not (researcher.folder / ".hidden").exists()


def test_only_named_outputs_come_back_where_they_are_sent(desk, researcher):
    commands = 'transfer_output_files = sub/a, b\ntransfer_output_remaps = "b = results/new/b.txt"'
    researcher.submit_script("mkdir sub; echo a > sub/a; echo b > b; echo c > c", commands)
    researcher.run("wait", "1")
    assert (researcher.read("a"), researcher.read("results/new/b.txt")) == ("a\n", "b\n")
    assert not (researcher.folder / "c").exists()


def test_both_streams_can_share_a_file(desk, researcher):
    researcher.submit_script("echo one; echo two >&2; echo three", "output = both\nerror = ./both")
    researcher.run("wait", "1")
    assert researcher.read("both") == "one\ntwo\nthree\n"


def test_links_and_pipes_in_scratch_lead_the_agent_nowhere(desk, researcher):
    secret = desk.home.credentials_file
    researcher.submit_script(f"ln -s {secret} link; ln -s {secret.parent} folder; mkfifo pipe; echo x > x; chmod 0 x .")
    researcher.run("wait", "1")
    assert sorted(path.name for path in researcher.folder.iterdir()) == [
        *("err.0", "job.log", "job.sh", "job.sub", "out.0", "x")
    ]
    wait_until(lambda: not desk.scratch_folders(), "scratch to be wiped")
    assert secret.exists()


def test_a_crash_and_an_exit_code_are_told_apart(desk, researcher):
    researcher.submit_script('[ "$1" = 0 ] && exit 139; kill -SEGV $$', "arguments = $(Process)", "queue 2")
    assert sorted(researcher.run("wait", "1").splitlines()) == [
        "Job 1.0 finished with exit code 139",
        "Job 1.1 was killed by signal 11 (SIGSEGV)",
    ]


def test_a_missing_output_holds_the_job_and_still_brings_its_stderr(desk, researcher):
    researcher.submit_script("echo 'no such model' >&2; exit 3", "transfer_output_files = answer.csv")
    complaint = researcher.refused("wait", "1")
    assert "is held" in complaint and "answer.csv" in complaint and "exit code 3" in complaint
    assert researcher.read("err.0") == "no such model\n"
    assert researcher.events() == [0, 1, 12]


@pytest.mark.slow
def test_a_program_that_cannot_start_holds_the_job(desk, researcher):
    researcher.write("job.sub", "executable = /usr/bin/no-such-program\ntransfer_executable = false\nqueue\n")
    researcher.run("submit", "job.sub")
    assert "/usr/bin/no-such-program" in researcher.refused("wait", "1")
    assert researcher.jobs()[0]["HoldReasonCode"] == 6


@pytest.mark.slow
def test_a_script_that_cannot_start_is_told_what_to_change(desk, researcher):
    researcher.write("0.sh", "#!/home/someone/venv/bin/python -u\n")
    researcher.write("1.sh", "echo no first line\n")
    researcher.write("job.sub", "executable = $(Process).sh\nqueue 2\n")
    researcher.run("submit", "job.sub")
    said = researcher.refused("wait", "1")
    assert "its interpreter, /home/someone/venv/bin/python, is not among" in said and "#!/bin/sh" in said


@pytest.mark.slow
def test_hold_release_and_rm_reach_a_running_job(desk, researcher):
    marker = Marker()
    researcher.submit_script("trap '' TERM; while :; do sleep 1; done", f"arguments = {marker}")
    researcher.wait_for_events(0, 1)
    researcher.run("hold", "1.0")
    wait_until(lambda: not marker.processes(), "the held job to stop")
    assert "is held" in researcher.refused("hold", "1")
    researcher.run("release", "1")
    researcher.wait_for_events(0, 1, 12, 13, 1)
    assert researcher.run("rm", "1") == "Job 1.0 removed.\n"
    assert researcher.refused("wait", "1") == "Job 1.0 was removed\n"
    assert researcher.events() == [0, 1, 12, 13, 1, 9]
    wait_until(lambda: not marker.processes() and not desk.scratch_folders(), "the removed job to be gone")


@pytest.mark.slow
def test_an_undeliverable_job_blocks_no_other_and_arrives_once_it_can(pool, researcher):
    for name in ("kept", "moved", "deleted"):
        (researcher.folder / name).mkdir()
    researcher.submit_script("echo result", "initialdir = $(Item)", "queue in (moved, deleted, kept)")
    wait_until(lambda: researcher.events("kept/job.log") and researcher.events("deleted/job.log"), "the first events")
    (researcher.folder / "moved").rename(researcher.folder / "away")
    shutil.rmtree(researcher.folder / "deleted")
    pool.workstation("desk")
    researcher.run("wait", "1.2")
    assert "cannot be delivered" in researcher.refused("wait", "1.0")
    assert "cannot be delivered" in researcher.refused("wait", "1.1")

    (researcher.folder / "away").rename(researcher.folder / "moved")
    researcher.run("rm", "1.1")
    wait_until(lambda: not researcher.jobs(), "one to be delivered and the other given up", timeout=60)
    assert researcher.read("moved/out.0") == "result\n"
    assert researcher.events("moved/job.log") == [0, 1, 5]


def test_a_mistake_queues_nothing_and_uses_up_no_cluster_number(researcher):
    researcher.write("bad.sub", "executable = /bin/true\ntransfer_input_files = absent.txt\nqueue\n")
    complaint = researcher.refused("submit", "bad.sub")
    assert "bad.sub:2" in complaint and "absent.txt" in complaint
    assert researcher.jobs() == []
    assert researcher.submit_script("true") == 1


@pytest.mark.slow
def test_a_waiting_job_says_why(pool, researcher):
    researcher.submit_script("true", "request_memory = 900TB")
    assert "no workstation is connected" in researcher.run("q")
    pool.workstation("desk")
    assert "1 machine: not enough memory" in researcher.run("q")
    assert "did not finish" in researcher.refused("wait", "1", "--timeout", "0.1")


@pytest.mark.parametrize("command", ["rm", "wait", "hold", "release"])
@pytest.mark.slow
def test_a_mistaken_job_id_is_named(researcher, command):
    assert "there is no job 7.0" in researcher.refused(command, "7.0")
    assert "not a job id" in researcher.refused(command, "seven")
