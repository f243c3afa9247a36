"""The product's main job, from the first invite to the last log event, with nothing faked."""

import os

import pytest

from rigs.desktop import Desktop, owner_at
from rigs.pool import Marker, Researcher, Workstation, desk_policy
from rigs.waiting import wait_until

# Busy in three processes, one of them a daemon, until told to finish.
COMPARE = """\
#!/bin/sh
spin() { while [ ! -e .go ]; do :; done; }
spin &
setsid sh -c 'while [ ! -e .go ]; do :; done' "$4" &
spin
grep -Fx -f "$1" "$2" > "$3"
echo "compared $1 with $2"
echo "a word on stderr" >&2
"""

SUBMIT_FILE = """\
executable = compare.sh
arguments = first.txt second.txt common.txt {marker}
transfer_input_file = first.txt, second.txt
log = job.log
output = job.out
error = job.err
request_cpus = 1
request_disk = 20MB
request_memory = 100MB
queue
"""


def joined(pool, kind, name, *invitation):
    account = pool.account(kind, name)
    account.run("join", pool.manager.run("invite", *invitation).strip())
    return account


def workstation_on(desktop, pool, name):
    workstation = joined(pool, Workstation, name, "--machine")
    workstation.env.update(desktop.env)
    workstation.set_policy(desk_policy(StartIdleTime=3, MinimumSandbox="full"))
    workstation.start(tray=True)
    desktop.wait_for_tray_icon()
    return workstation


@pytest.fixture
def desktops(tmp_path):
    with Desktop(tmp_path / "x1", tray_host=True) as first, Desktop(tmp_path / "x2", tray_host=True) as second:
        yield first, second


@pytest.mark.needs("Xvfb", "xdotool", "dbus", "tray-host", "bubblewrap", "htcondor")
def test_a_job_freezes_for_the_owner_moves_on_and_comes_home(desktops, pool, tmp_path):
    first_screen, second_screen = desktops
    first, second = workstation_on(first_screen, pool, "first"), workstation_on(second_screen, pool, "second")
    researcher = joined(pool, Researcher, "researcher", "--user", "researcher")
    marker = Marker()
    researcher.write("compare.sh", COMPARE)
    researcher.write("first.txt", "a\nb\nc\n")
    researcher.write("second.txt", "b\nc\nd\n")
    researcher.write("job.sub", SUBMIT_FILE.format(marker=marker))

    with owner_at(second_screen):
        with owner_at(first_screen):
            wait_until(lambda: not any(ad["Available"] for ad in pool.manager.machines().values()), "owners seen")
            submitted = researcher.attempt("submit", "job.sub")
            assert submitted.stdout == "1 job(s) submitted to cluster 1.\n"
            assert "job.sub:3" in submitted.stderr and "transfer_input_files" in submitted.stderr
            assert "2 machines: its owner is using it" in researcher.run("q")
            assert "if you stay away" in first.run("here")
            assert not marker.processes()

        wait_until(lambda: len(marker.processes()) == 3, "the job to start")
        for process in marker.processes():
            assert os.sched_getscheduler(process.pid) == os.SCHED_IDLE
            assert 0 not in process.uids()
        assert not marker.are_all_frozen()

        with owner_at(first_screen):
            wait_until(marker.are_all_frozen, "the whole tree to freeze")
            researcher.wait_for_job(JobStatus=7, RemoteHost="first")
        first.wait_for(activity="Busy")
        assert not marker.are_all_frozen()

        with owner_at(first_screen):
            wait_until(marker.are_all_frozen, "the whole tree to freeze again")
            first.set_policy(desk_policy(StartIdleTime=900, MaxSuspendTime=1))
            wait_until(lambda: not marker.processes() and not first.scratch_folders(), "VACATE to evict and wipe")

    wait_until(lambda: len(marker.processes()) == 3, "the job to start on the other workstation")
    second.tell_job(".go")
    assert "exit code 0" in researcher.run("wait", "1", "--timeout", "60")
    assert researcher.read("common.txt") == "b\nc\n"
    assert researcher.read("job.out") == "compared first.txt with second.txt\n"
    assert researcher.read("job.err") == "a word on stderr\n"
    assert_log_tells_the_story(researcher.folder / "job.log")
    wait_until(lambda: not second.scratch_folders() and not researcher.shadow(), "no trace to be left")

    # Clicking is input, which this policy ignores: only Pause can take the machine back.
    with owner_at(second_screen):
        second.wait_for(state="Owner")
        second.set_policy("START = True\nSUSPEND = False\nVACATE = False\n")
        second.wait_for(state="Unclaimed")
        researcher.run("submit", "job.sub")
        wait_until(lambda: len(marker.processes()) == 3, "the second job to start")
    wait_until(lambda: "researcher: 1 job running" in second_screen.tray_menu_labels(), "the menu to show the job")
    second_screen.open_tray_menu()
    second_screen.screenshot(tmp_path / "menu.png")
    second_screen.click_tray_menu("Pause")
    wait_until(lambda: not marker.processes(), "Pause to take the machine back")

    second.stop()
    second.start(tray=True)
    here = second.json("here")
    assert here["paused"] and not {"guest_book", "views"} & here.keys()
    assert "paused by its owner" in researcher.wait_for_job(JobStatus=1)["IdleReason"]
    second_screen.wait_for_tray_icon()
    second_screen.click_tray_menu("Resume")
    wait_until(lambda: len(marker.processes()) == 3, "the job to run again")


def assert_log_tells_the_story(path):
    import htcondor2

    everything = list(htcondor2.JobEventLog(str(path)).events(stop_after=0))
    assert ".go" in everything[-2]["Info"]  # A hidden file stays behind, and the log says so.
    # A slow machine adds news of the job's size.
    events = [event for event in everything if event.type.name not in ("GENERIC", "IMAGE_SIZE", "FILE_TRANSFER")]
    assert [event.type.name for event in events] == [
        "SUBMIT",
        "EXECUTE",
        "JOB_SUSPENDED",
        "JOB_UNSUSPENDED",
        "JOB_SUSPENDED",
        "JOB_EVICTED",
        "EXECUTE",
        "JOB_TERMINATED",
    ]
    assert "first" in events[1]["ExecuteHost"] and "second" in events[6]["ExecuteHost"]
    assert events[2]["NumberOfPIDs"] == 3
    assert (events[7]["TerminatedNormally"], events[7]["ReturnValue"]) == (True, 0)
    assert events[7]["SentBytes"] == len("b\nc\n" + "compared first.txt with second.txt\n" + "a word on stderr\n")
