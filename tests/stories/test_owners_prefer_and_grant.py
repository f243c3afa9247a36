"""What an owner's RANK, grants and allowances mean for the jobs of a real pool."""

import re
import socket
import tempfile
from pathlib import Path

import pytest

from idlepool.protocol.ids import HoldCode, JobStatus, VacateCode
from rigs.pool import ALWAYS
from rigs.waiting import wait_until

CONNECT = "bash -c 'echo $1 > /dev/tcp/127.0.0.1/$0' {port} {word} && echo reached || echo cut off"


@pytest.fixture
def lab_folders():
    """Open to everyone, since a root agent's jobs run as nobody, and so that only the sandbox can refuse a write."""
    with tempfile.TemporaryDirectory() as top:
        folders = Path(top, "lab tools"), Path(top, "results")
        Path(top).chmod(0o755)
        for folder in folders:
            folder.mkdir()
            folder.chmod(0o777)
        yield folders


@pytest.mark.slow
def test_a_preferred_users_job_displaces_another_which_finishes_later(pool):
    desk = pool.workstation("desk", f'{ALWAYS}MaxJobCpus = 1\nRANK = TARGET.Owner == "bob"\n')
    alice, bob = pool.researcher("alice"), pool.researcher("bob")
    alice.submit_script("trap '' TERM; touch ready; until [ -e go ]; do sleep 0.05; done; echo alice")
    wait_until(lambda: list(desk.scratch_root.glob("*/work/ready")), "alice's job to start")

    bob.submit_script("echo bob")
    assert "desk prefers this job and is making room" in bob.wait_for_job(JobStatus=JobStatus.IDLE)["IdleReason"]
    desk.wait_for(activity="Vacating")
    desk.tell_job()
    bob.run("wait", "2")
    assert bob.read("out.0") == "bob\n"

    alice.wait_for_job(NumJobStarts=2, VacateReasonCode=VacateCode.PREEMPTED_BY_RANK)
    wait_until(lambda: len(desk.scratch_folders()) == 1, "the earlier jobs' folders to go")
    desk.tell_job()
    alice.run("wait", "1")
    assert (alice.read("out.0"), alice.events()) == ("alice\n", [0, 1, 4, 1, 5])
    assert "owner prefers another job" in alice.read("job.log")


@pytest.mark.needs("bubblewrap")
@pytest.mark.slow
def test_only_a_job_that_asks_gets_the_network_and_only_where_it_is_granted(pool):
    pool.workstation("closed")
    researcher = pool.researcher()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        script = CONNECT.format(port=server.getsockname()[1], word='"$1"')
        researcher.submit_script(script, "arguments = asked\nwant_job_networking = true")
        assert (
            "1 machine: does not grant the network" in researcher.wait_for_job(JobStatus=JobStatus.IDLE)["IdleReason"]
        )

        pool.workstation("open", f"{ALWAYS}AllowNetwork = True\n")
        researcher.run("wait", "1", "--timeout", "30")
        assert researcher.read("out.0") == "reached\n"
        assert researcher.json("history")[0]["LastRemoteHost"] == "open"
        with server.accept()[0] as connection:
            assert connection.recv(100) == b"asked\n"

        researcher.submit_script(script, 'arguments = unasked\nrequirements = Name == "open"')
        researcher.run("wait", "2")
        assert researcher.read("out.0") == "cut off\n"


@pytest.mark.needs("bubblewrap")
@pytest.mark.slow
def test_a_job_gets_the_shared_folders_that_it_asks_for_as_they_are_granted(pool, lab_folders):
    tools, results = lab_folders
    probe = f"""for folder in "{tools}" "{results}"; do
        if touch "$folder/$1"; then echo writes; elif [ -d "$folder" ]; then echo reads; else echo nothing; fi
    done"""
    (tools / "probe").write_text(f"#!/bin/sh\n{probe}\n")
    (tools / "probe").chmod(0o755)
    pool.workstation("lab", f"{ALWAYS}ReadableFolders = {tools}\nWritableFolders = {results}\n")
    researcher = pool.researcher()

    shared_program = f"executable = {tools}/probe\ntransfer_executable = false\narguments = job$(Process)"
    asks = (f"readable_folders = {tools}, {results}", f"readable_folders = {tools}/\nwritable_folders = {results}")
    researcher.submit_script("", shared_program, "\n".join(f"{each}\nqueue" for each in asks))
    researcher.run("wait", "1", "--timeout", "30")
    assert [researcher.read(f"out.{proc}") for proc in (0, 1)] == ["reads\nreads\n", "reads\nwrites\n"]

    researcher.submit_script(probe, "arguments = unasked")
    researcher.run("wait", "2")
    assert researcher.read("out.0") == "nothing\nnothing\n"
    assert [path.name for folder in (tools, results) for path in folder.iterdir()] == ["probe", "job1"]

    researcher.submit_script(probe, f"writable_folders = {tools}")
    assert f"does not grant writing {tools}" in researcher.wait_for_job(JobStatus=JobStatus.IDLE)["IdleReason"]


@pytest.mark.parametrize(
    ("resource", "script"),
    [
        ("memory", "dd if=/dev/zero bs=120M count=1 | sleep 60"),
        ("disk", "head -c 120M /dev/zero > part1; sleep 60"),
    ],
    ids=["memory", "disk"],
)
@pytest.mark.slow
def test_a_job_over_its_request_is_held_with_the_figures(pool, resource, script):
    desk = pool.workstation("desk")
    researcher = pool.researcher()
    researcher.submit_script(script, f"request_{resource} = 40MB")
    held = researcher.wait_for_job(JobStatus=JobStatus.HELD)
    assert held["HoldReasonCode"] == HoldCode.JOB_OUT_OF_RESOURCES
    said = re.search(rf"used (\d+) MiB of {resource}, over its request of 40 MiB", held["HoldReason"])
    assert said and 40 <= int(said[1]) <= 140, held["HoldReason"]
    wait_until(lambda: not desk.scratch_folders(), "the job's folder to go")
