"""Shutdowns, crashes, sleep and virus scanners, each timed to do the most harm."""

import itertools
import signal
import sys

import pytest

from rigs.pool import Marker
from rigs.waiting import wait_until

pytestmark = pytest.mark.slow

RUN_THE_COMMAND = "import sys; from idlepool.cli import main; del sys.argv[0]; main()"
# Once the file `fuse` holds a number, the manager dies after that many steps of storing files and committing.
DIES_ON_CUE = """
import os, signal
from pathlib import Path
from idlepool.manager import arrival, file_store
from idlepool.manager.schedd.store import QueueStore

fuse, steps = Path(os.environ["FUSE"]), 0

def step():
    global steps
    if fuse.exists():
        if steps == int(fuse.read_text()):
            os.kill(os.getpid(), signal.SIGKILL)
        steps += 1

def stepping(real):
    def call(*arguments):
        step()
        result = real(*arguments)
        step()
        return result
    return call

for owner, name in ((arrival.Arrival, "seal"), (file_store, "sync_folder"), (QueueStore, "commit")):
    setattr(owner, name, stepping(getattr(owner, name)))
"""
HAS_A_SCANNER = """
from idlepool.workstation.starter.workspace import Workspace

def stage(workspace, *arguments, real=Workspace.stage):
    real(workspace, *arguments)
    workspace.path_of(workspace.program).{}

Workspace.stage = stage
"""


def altered(account, code):
    account.launcher = (sys.executable, "-c", f"{code}\n{RUN_THE_COMMAND}")


def test_a_job_killed_by_a_shutdown_spends_no_retry_and_goes_on_from_its_checkpoint(pool):
    desk, researcher, marker = pool.workstation("desk"), pool.researcher(), Marker()
    script = """[ -e state ] || { echo before | tee state; exit 85; }
        until [ -e go -o -e down ]; do sleep 0.02; done
        [ -e down ] && kill -TERM $$
        echo after"""
    researcher.submit_script(script, f"arguments = {marker}\ncheckpoint_exit_code = 85\nmax_retries = 0")
    researcher.wait_for_events(0, 1, 3)
    (scratch,) = desk.scratch_folders()
    wait_until(marker.processes, "the job to run")
    desk.tell_job("down")
    wait_until(lambda: not marker.processes(), "the job to die")
    desk.stop()
    researcher.wait_for_events(0, 1, 3, 4)
    (scratch / "work").mkdir(parents=True)  # As when the power goes before it is wiped.
    desk.start()
    researcher.wait_for_events(0, 1, 3, 4, 1)
    wait_until(lambda: not scratch.exists(), "the old scratch to be swept")
    desk.tell_job()
    researcher.run("wait", "1")
    assert researcher.read("out.0") == "before\nafter\n"
    assert researcher.events() == [0, 1, 3, 4, 1, 5]


@pytest.mark.timeout(900)
def test_a_crash_at_any_step_of_a_checkpoint_leaves_the_whole_old_one_or_the_whole_new(pool, tmp_path):
    fuse, manager = tmp_path / "fuse", pool.manager
    desk, researcher = pool.workstation("desk"), pool.researcher()
    script = """n=$(cut -c2- a); echo $(cat a b) > draft; mv draft seen
        until [ -e go ]; do sleep 0.02; done
        rm go; for name in a b; do echo $name$((n + 1)) > $name; done; exit 85"""
    for name in "ab":
        researcher.write(name, f"{name}0\n")
    files = "transfer_input_files = a, b\ntransfer_checkpoint_files = a, b"
    researcher.submit_script(script, f"checkpoint_exit_code = 85\n{files}")

    def generation_of_run(number):
        wait_until(lambda: researcher.events().count(1) == number, researcher.events)
        (seen,) = wait_until(lambda: list(desk.scratch_root.glob("*/work/seen")), desk.log)
        first, second = seen.read_text().split()
        assert first[1:] == second[1:]
        return int(first[1:])

    before = generation_of_run(1)
    altered(manager, DIES_ON_CUE)
    manager.env["FUSE"] = str(fuse)
    manager.stop()
    manager.start()
    for steps in itertools.count():
        wait_until(lambda: researcher.wait_for_job(JobStatus=2).get("DisconnectReason") is None, manager.log)
        (tmp_path / "draft").write_text(str(steps))
        (tmp_path / "draft").replace(fuse)
        desk.tell_job()
        assert manager.process.wait(90) == -signal.SIGKILL
        desk.kill()
        fuse.unlink()
        manager.start()
        desk.start()
        if (after := generation_of_run(steps + 2)) != before:
            break
    assert after == before + 1 and steps >= 9  # Four steps for each file, and one before the commit.


def test_a_laptop_that_wakes_after_its_lease_has_its_result_refused(pool):
    pool.manager.stop()
    pool.manager.start("--lease", "10s")
    laptop, researcher, marker = pool.workstation("laptop"), pool.researcher(), Marker()
    researcher.submit_script("until set -- on-*; [ -e $1 ]; do sleep 0.02; done; echo $1", f"arguments = {marker}")
    researcher.wait_for_events(0, 1)
    wait_until(marker.processes, "the job to run")
    laptop.process.send_signal(signal.SIGSTOP)
    laptop.tell_job("on-laptop")
    wait_until(lambda: not marker.processes(), "the job to finish")
    desk = pool.workstation("desk")
    researcher.wait_for_events(0, 1, 4, 1)
    laptop.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not laptop.scratch_folders(), laptop.log)
    desk.tell_job("on-desk")
    researcher.run("wait", "1")
    assert researcher.read("out.0") == "on-desk\n" and researcher.events() == [0, 1, 4, 1, 5]


@pytest.mark.parametrize("meddling", ["unlink()", "chmod(0)"])
def test_a_job_whose_executable_a_scanner_takes_runs_elsewhere(pool, meddling):
    guarded, researcher = pool.workstation("guarded", start=False), pool.researcher()
    altered(guarded, HAS_A_SCANNER.format(meddling))
    guarded.start()
    researcher.submit_script("echo done")
    wait_until(lambda: "antivirus" in researcher.run("why", "1"), lambda: researcher.run("why", "1"), interval=0.3)
    pool.workstation("other")
    researcher.run("wait", "1")
    assert researcher.read("out.0") == "done\n" and researcher.events() == [0, 1, 5]
    wait_until(lambda: not guarded.scratch_folders(), guarded.log)
