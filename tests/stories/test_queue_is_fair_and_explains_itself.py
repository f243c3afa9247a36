"""Shares, reasons, limits and draining, on a real pool through the command line."""

import pytest

from idlepool.protocol.ids import JobStatus
from rigs.waiting import wait_until


@pytest.mark.slow
def test_an_administrator_governs_the_queue_and_a_researcher_is_told_why(pool):
    admin, alice = pool.manager, pool.researcher("alice")
    desk = pool.workstation("desk")
    assert "only the pool's administrator" in alice.refused("userprio", "-setfactor", "alice", "1")
    assert "Did you mean alice?" in admin.refused("userprio", "-setfactor", "alcie", "5")
    assert "not a priority factor" in admin.refused("userprio", "-setfactor", "alice", "-5")
    assert "Did you mean desk?" in admin.refused("drain", "dsk")
    admin.run("userprio", "-setfactor", "alice", "500", "-halflife", "1h")
    admin.run("userprio", "-setlimit", "licence", "0")

    alice.submit_script("until [ -e go ]; do sleep 0.1; done", "concurrency_limits = licence")
    assert "the concurrency limit licence" in alice.wait_for_job(JobStatus=JobStatus.IDLE)["IdleReason"]
    admin.run("userprio", "-setlimit", "licence", "1")
    alice.wait_for_job(NumJobStarts=1)
    assert alice.run("why", "1") == "Job 1.0 is running on desk\n"

    assert "1 job will run again elsewhere" in admin.run("drain", "desk", "--now")
    assert alice.wait_for_job(JobStatus=JobStatus.IDLE)["VacateReasonCode"] == 1014
    assert "drained by the administrator" in admin.machines()["desk"]["Reason"]
    desk.stop()
    admin.stop()
    admin.start()
    assert "1 machine: offline, and drained by the administrator" in alice.run("why", "1.0")
    (share,) = alice.json("userprio")
    assert (share["Name"], share["PriorityFactor"]) == ("alice", 500)
    assert share["WeightedAccumulatedUsage"] > 0
    assert "Usage halves in 60 min" in alice.run("userprio")

    admin.run("drain", "desk", "--cancel")
    desk.start()
    alice.wait_for_job(NumJobStarts=2)
    desk.tell_job()
    wait_until(lambda: not alice.jobs(), "the job to leave the queue")
    assert alice.run("why", "1.0") == "Job 1.0 finished with exit code 0 on desk\n"
    assert "there is no job 7" in alice.refused("why", "7")
    assert "is alice's" in pool.researcher("bob").refused("why", "1")
