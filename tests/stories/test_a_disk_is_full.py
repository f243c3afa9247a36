"""A disk that is really full, under each part of a pool and at each stage of a job."""

import os
import time
from contextlib import closing, suppress

import psutil
import pytest

from idlepool.database import open_database
from idlepool.manager.file_store import FileStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol import channel
from idlepool.protocol.api import Action, Role, Selection
from idlepool.protocol.ids import JobPattern
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.summon import SHADOW, dismiss_shadow
from rigs.api_callers import entry_for, played_agent, submit, upload
from rigs.pool import Pool, Workstation
from rigs.small_disks import SmallDisk, own_mounts
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("mounts")

UNTIL_TOLD = "until [ -e go ]; do sleep 0.05; done"
WRITES_A_RESULT = f"{UNTIL_TOLD}; echo done; seq 500000 > result"
RESULT = "".join(f"{n + 1}\n" for n in range(500_000))
MANAGER_IS_FULL = "the manager's disk is full"


@pytest.fixture
def pool(tmp_path):
    """With `small_disk(mib, *folders)`."""
    disks = []

    def small_disk(mib, *folders):
        disks.append(SmallDisk(tmp_path / f"disk{len(disks)}", mib, *folders))
        return disks[-1]

    with own_mounts(), Pool(tmp_path) as pool:
        pool.small_disk = small_disk
        yield pool
        for account in pool.accounts:
            account.stop()
        if any(isinstance(account, Workstation) and os.path.ismount(account.scratch_root) for account in pool.accounts):
            disks[0].unmount()


def manager_on_a_small_disk(pool):
    pool.manager.home.state.mkdir()
    disk = pool.small_disk(240, pool.manager.home.state)
    pool.manager.start()
    wait_until(lambda: disk.free_mib < 180, "the manager to set its reserve aside")
    return disk


def workstation_on_a_small_disk(pool):
    pool.manager.start()
    desk = pool.workstation("desk", start=False)
    disk = pool.small_disk(100, desk.home.state, desk.scratch_root)
    desk.start()
    return desk, disk


def measure_again(desk):
    """Or the agent would take up to a minute to."""
    os.utime(desk.home.policy_file)


def assert_calm(process, read_log=str):
    before, seconds = read_log(), sum(process.cpu_times()[:2])
    time.sleep(5)
    assert sum(process.cpu_times()[:2]) - seconds < 1
    assert len(read_log().removeprefix(before).splitlines()) <= 2, read_log()


def wait_to_be_told(researcher, words, *command):
    def said():
        return " ".join(researcher.run(*command or ["q"]).split())

    wait_until(lambda: words in said(), said, interval=0.5)


def assert_arrives_once(researcher):
    wait_until(lambda: 5 in researcher.events() and not researcher.jobs(), researcher.jobs, interval=0.2)
    assert (researcher.read("out.0"), researcher.read("result")) == ("done\n", RESULT)
    assert researcher.events().count(5) == 1
    assert not list(researcher.folder.glob(".idlepool*"))


@pytest.mark.slow
def test_a_full_manager_takes_nothing_new_but_lets_jobs_be_seen_and_removed_which_makes_room(pool):
    disk, researcher = manager_on_a_small_disk(pool), pool.researcher()
    (researcher.folder / "large").write_bytes(os.urandom(20 << 20))
    researcher.submit_script("true", "transfer_input_files = large", "queue 300")
    disk.fill()
    assert MANAGER_IS_FULL in researcher.refused("submit", "job.sub")
    with researcher.client() as client:
        for verb in ("hold", "release") * 5:
            disk.fill()  # What has filled it takes all that comes free.
            assert len(client.act(Action(verb, Selection([JobPattern(1)])))) == 300
    pool.manager.kill()
    disk.fill()
    pool.manager.start()
    assert len(researcher.jobs()) == 300
    researcher.run("rm", "1")
    store = pool.manager.home.manager_folder / "files"
    wait_until(lambda: not list(store.iterdir()), pool.manager.log)
    assert researcher.events().count(9) == 300
    disk.make_room()
    assert researcher.submit_script("true") == 2


@pytest.mark.slow
def test_a_full_manager_can_still_put_a_member_out_and_a_dag_says_what_it_waits_for(pool):
    disk, researcher = manager_on_a_small_disk(pool), pool.researcher("ada")
    invite = pool.manager.run("invite", "--machine").strip()
    researcher.write("wait.sh", f"#!/bin/sh\ntouch begun; {UNTIL_TOLD}\n")
    (researcher.folder / "wait.sh").chmod(0o755)
    researcher.write("x.dag", "JOB a {\nshell = true\n}\nSCRIPT PRE a wait.sh\n")
    researcher.run("dag", "submit", "x.dag")
    wait_until((researcher.folder / "begun").exists, "the PRE script")
    disk.fill()
    researcher.write("go", "")
    wait_to_be_told(researcher, f"Blocked by node a: {MANAGER_IS_FULL}", "dag", "status")
    for command in (("access", "--deny", "192.0.2.66"), ("revoke", invite), ("revoke", "ada")):
        disk.fill()
        pool.manager.run(*command)
    assert "has been revoked" in researcher.attempt("dag", "status").stderr


@pytest.mark.slow
def test_an_input_that_does_not_fit_is_refused_until_a_removal_has_made_room(pool):
    manager_on_a_small_disk(pool)
    researcher = pool.researcher()
    for name in ("first", "second"):
        (researcher.folder / name).write_bytes(os.urandom(30 << 20))
    researcher.submit_script("true", "transfer_input_files = first")
    again = ("submit", "job.sub", "transfer_input_files=second")
    assert "no room for a file of 31,457,280 bytes" in researcher.refused(*again)
    researcher.run("rm", "1")
    wait_until(lambda: not researcher.attempt(*again).returncode, pool.manager.log, interval=2)


@pytest.mark.slow
def test_small_outputs_that_have_gone_home_give_their_room_back(pool):
    disk, researcher = manager_on_a_small_disk(pool), pool.researcher()
    pool.manager.stop()
    folder = pool.manager.home.manager_folder
    with closing(open_database(folder / "queue.sqlite", MIGRATIONS)) as database:
        store = FileStore(folder, database)
        for _ in range(120):  # Some 100 MiB, which is more than the reserve.
            contents = (os.urandom(8000) for _ in range(100))
            store.keep_enclosed("researcher", {entry_for("out", each).sha256: each for each in contents}, time.time())
    disk.fill()
    pool.manager.start()
    wait_until(lambda: "The disk has room again" in pool.manager.log(), pool.manager.log)
    assert researcher.submit_script("true") == 1


@pytest.mark.slow
def test_making_room_spares_the_files_of_a_submit_and_of_a_result_that_are_on_their_way(pool, tmp_path):
    disk, desk = manager_on_a_small_disk(pool), pool.workstation("desk", start=False)
    store = pool.manager.home.manager_folder / "files"
    with pool.researcher().client() as user, desk.client(Role.MACHINE) as own:
        submit(user, runs_on="desk")
        with played_agent(desk) as agent:
            output = upload(own, tmp_path, b"the first of two outputs", agent.hear(channel.Offer).attempt)
        spare = upload(user, tmp_path, b"that of a submit which came to nothing")
        pool.manager.kill()
        pool.manager.start()
        awaited = upload(user, tmp_path, b"an input")
        assert not user.missing_files([awaited.sha256])
        disk.fill()
        wait_until(lambda: not (store / spare.sha256).exists(), pool.manager.log)
        assert {path.name for path in store.iterdir()} == {output.sha256, awaited.sha256}


@pytest.mark.slow
def test_checkpoints_and_results_wait_on_the_workstation_while_the_manager_is_full(pool):
    disk, researcher, desk = manager_on_a_small_disk(pool), pool.researcher(), pool.workstation("desk")
    saves_once = f"[ -e saved ] || {{ {UNTIL_TOLD}; mv go saved; echo 1 > state; exit 85; }}"
    researcher.submit_script(f"{saves_once}\n{WRITES_A_RESULT}", "checkpoint_exit_code = 85")
    researcher.wait_for_events(0, 1)
    disk.fill()
    desk.tell_job()
    wait_to_be_told(researcher, MANAGER_IS_FULL)
    disk.make_room()
    researcher.wait_for_events(0, 1, 3)
    assert MANAGER_IS_FULL not in researcher.run("q")

    disk.fill()
    desk.tell_job()
    wait_to_be_told(researcher, MANAGER_IS_FULL, "why", "1")
    assert_calm(psutil.Process(pool.manager.process.pid), pool.manager.log)
    assert_calm(psutil.Process(desk.process.pid), desk.log)
    assert "being turned away" in pool.manager.log()
    disk.make_room()
    assert_arrives_once(researcher)
    assert researcher.events() == [0, 1, 3, 5]


@pytest.mark.slow
def test_a_manager_with_no_reserve_left_says_so_once_and_loses_nothing(pool):
    disk, researcher, desk = manager_on_a_small_disk(pool), pool.researcher(), pool.workstation("desk")
    researcher.submit_script(WRITES_A_RESULT)
    researcher.wait_for_events(0, 1)
    disk.fill(but_mib=8)  # With more room the manager would make its reserve whole again.
    os.truncate(pool.manager.home.manager_folder / "reserve", 0)
    disk.fill()
    desk.tell_job()
    wait_until(lambda: "Cannot save the queue" in pool.manager.log(), pool.manager.log)
    assert MANAGER_IS_FULL in researcher.refused("rm", "1")
    wait_until(lambda: "1 running" in researcher.attempt("q").stdout, "q to work")
    time.sleep(10)
    assert pool.manager.log().count("Cannot save the queue") == 1
    assert len(pool.manager.log().splitlines()) < 50, pool.manager.log()
    disk.make_room()
    assert_arrives_once(researcher)
    assert researcher.events() == [0, 1, 5]


@pytest.mark.slow
@pytest.mark.parametrize("script", [WRITES_A_RESULT, f"{WRITES_A_RESULT}; exit 0"], ids=["fails", "does not notice"])
def test_a_job_that_meets_a_full_workstation_runs_again_and_its_spoilt_output_is_dropped(pool, script):
    (desk, disk), researcher = workstation_on_a_small_disk(pool), pool.researcher()
    researcher.submit_script(script, "request_disk = 10M")
    researcher.wait_for_events(0, 1)
    (scratch,) = desk.scratch_folders()
    disk.fill()
    with suppress(OSError):  # The agent may be the quicker.
        (scratch / "work" / "go").touch()
    wait_until(lambda: 4 in researcher.events(), researcher.events)
    assert "the workstation's disk is" in researcher.read("job.log")
    wait_until(lambda: not scratch.exists(), "scratch to be wiped")
    disk.fill()
    measure_again(desk)
    wait_to_be_told(researcher, "its disk is full", "status")
    assert_calm(psutil.Process(desk.process.pid), desk.log)
    disk.make_room()
    measure_again(desk)
    wait_until(lambda: researcher.events()[-1] == 1, lambda: researcher.run("why", "1"))
    desk.tell_job()
    assert_arrives_once(researcher)


@pytest.mark.slow
def test_a_checkpoint_that_is_torn_by_a_full_workstation_does_not_replace_the_last(pool):
    (desk, disk), researcher = workstation_on_a_small_disk(pool), pool.researcher()
    script = """[ -e result ] || { seq 500000 > result; exit 85; }
        until [ -e go -o -e tear ]; do sleep 0.05; done
        [ -e tear ] && { rm tear; seq 900000 > result; exit 85; }
        echo done"""
    researcher.submit_script(script, "checkpoint_exit_code = 85\nrequest_disk = 30M")
    researcher.wait_for_events(0, 1, 3)
    (scratch,) = desk.scratch_folders()
    wait_until(lambda: not list(scratch.glob("generation-*")), "the copy that was sent to be wiped")
    disk.fill()
    with suppress(OSError):
        (scratch / "work" / "tear").touch()
    wait_until(lambda: not scratch.exists(), desk.log)
    disk.make_room()
    measure_again(desk)
    researcher.wait_for_events(0, 1, 3, 4, 1)
    desk.tell_job()
    assert_arrives_once(researcher)


@pytest.mark.slow
def test_a_full_workstation_declines_says_why_obeys_its_owner_and_goes_on_even_if_it_started_so(pool):
    (desk, disk), researcher = workstation_on_a_small_disk(pool), pool.researcher()
    sandbox = desk.status().sandbox
    researcher.write("data", RESULT)
    disk.fill()
    researcher.submit_script("echo done; cp data result", "transfer_input_files = data\nrequest_disk = 10M")
    wait_until(lambda: "failed here: [Errno 28] No space left" in desk.log(), desk.log)
    measure_again(desk)
    wait_to_be_told(researcher, "its disk is full", "status")
    assert "The disk is nearly full" in desk.run("here") and "disk" in researcher.run("why", "1")
    desk.run("pause")
    assert desk.status().paused
    desk.run("resume")
    desk.stop()
    disk.fill()
    desk.start()
    assert researcher.events() == [0] and not desk.scratch_folders()
    disk.make_room()
    assert_arrives_once(researcher)
    assert desk.status().sandbox == sandbox
    desk.stop()
    assert desk.process.returncode == 0


@pytest.mark.slow
def test_outputs_and_log_events_wait_in_the_pool_while_their_folder_is_full(pool):
    pool.manager.start()
    researcher, desk = pool.researcher(), pool.workstation("desk")
    disk = pool.small_disk(20, researcher.folder)
    researcher.write("result", "that of an earlier run\n")
    researcher.submit_script(WRITES_A_RESULT)
    researcher.wait_for_events(0, 1)
    disk.fill(but_mib=1)
    desk.tell_job()
    assert f"cannot write {researcher.folder / 'result'}: No space left" in researcher.refused("wait", "1")
    assert researcher.read("result") == "that of an earlier run\n"
    assert_calm(researcher.shadow(), (researcher.home.shadow_folder / "shadow.log").read_text)
    disk.make_room()
    assert_arrives_once(researcher)

    researcher.write("held.sub", "shell = true\nhold = true\nlog = held.log\nqueue 100\n")
    researcher.write("held.log", "A line that leaves the rest of its block for some of the events.\n")
    disk.fill()
    researcher.run("submit", "held.sub")
    wait_to_be_told(researcher, "held.log: No space left")
    disk.make_room()
    wait_until(lambda: "No space" not in researcher.run("q"), "the log to be written", interval=0.5)
    assert researcher.events("held.log").count(0) == 100 == researcher.read("held.log").count("Job submitted")


@pytest.mark.slow
@pytest.mark.parametrize("shadow_restarts", [False, True])
def test_a_submitter_whose_own_state_has_no_room_is_told_and_can_still_see_and_remove_jobs(pool, shadow_restarts):
    pool.manager.start()
    researcher, desk = pool.researcher(), pool.workstation("desk")
    disk = pool.small_disk(20, researcher.home.state)
    researcher.submit_script(WRITES_A_RESULT)
    researcher.wait_for_events(0, 1)
    researcher.write("other.sub", "shell = true\nhold = true\nqueue\n")
    researcher.run("submit", "other.sub")
    if shadow_restarts:
        dismiss_shadow(researcher.home)
        Ledger(researcher.home).close()  # Which takes its journal along, so that there is no room to open it.
    disk.fill()
    assert "ledger.sqlite: cannot write this, since its disk is full" in researcher.refused("submit", "job.sub")
    desk.tell_job()
    wait_to_be_told(researcher, "its disk is full")
    researcher.run("rm", "2")
    if shadow_restarts:
        dismiss_shadow(researcher.home)
        researcher.run("q")

    def shadows():
        wanted = [SHADOW, str(researcher.home.state)]
        return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == wanted]

    time.sleep(5)
    (shadow,) = shadows()
    assert_calm(shadow)
    disk.make_room()
    assert_arrives_once(researcher)
    assert researcher.events() == [0, 1, 5]


@pytest.mark.slow
def test_a_dag_stands_still_while_its_submitter_is_full_and_runs_no_node_twice(pool):
    pool.manager.start()
    researcher, desk = pool.researcher(), pool.workstation("desk")
    disk = pool.small_disk(20, researcher.home.state, researcher.folder)
    researcher.write("first.sub", f"shell = {UNTIL_TOLD}; echo 1 > one\nlog = job.log\nqueue\n")
    researcher.write("next.sub", "shell = cp one two\ntransfer_input_files = one\nlog = job.log\nqueue\n")
    researcher.write("x.dag", "JOB a first.sub\nJOB b next.sub\nPARENT a CHILD b\n")
    researcher.write("y.dag", "JOB a first.sub\n")
    researcher.run("dag", "submit", "x.dag")
    researcher.wait_for_events(0, 1)
    disk.fill()
    assert "its disk is full" in researcher.refused("dag", "submit", "y.dag")
    desk.tell_job()
    wait_until(lambda: any("DeliveryProblem" in job for job in researcher.jobs()), researcher.jobs)
    assert_calm(researcher.shadow())
    disk.make_room()
    wait_until(lambda: not researcher.jobs(), researcher.jobs, interval=0.2)
    assert researcher.read("two") == "1\n" and researcher.events() == [0, 1, 5] * 2
