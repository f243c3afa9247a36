"""An owner joins, leaves and changes pools, and the agent follows with no restart."""

import pytest

from idlepool.protocol.credentials import load_credentials, save_credentials
from rigs.pool import ALWAYS, Manager, Workstation
from rigs.waiting import wait_until


@pytest.mark.slow
def test_one_agent_joins_leaves_mid_job_and_joins_another_pool(pool):
    desk = pool.account(Workstation, "desk")
    desk.home.state.mkdir()
    desk.set_policy(ALWAYS)
    desk.start(connected=False)
    desk.wait_for(joined=False)
    assert "idlepool join INVITE" in desk.run("here")
    assert "nothing to leave" in desk.refused("leave")

    assert "agent is connecting" in desk.run("join", pool.manager.run("invite", "--machine"))
    researcher = pool.researcher()
    researcher.submit_script("sleep 600")
    researcher.wait_for_job(JobStatus=2)
    former = load_credentials(desk.home)
    assert desk.run("leave") == "This machine has left the pool.\n"
    desk.wait_for(joined=False, connected=False, jobs=())
    researcher.wait_for_job(JobStatus=1)
    wait_until(lambda: not desk.scratch_folders(), "the job's files to go")
    assert not pool.manager.machines()

    other = pool.account(Manager, "other")
    other.start()
    desk.run("join", other.run("invite", "--machine"))
    wait_until(lambda: "desk" in other.machines(), "the other pool to see the machine")

    save_credentials(desk.home, former)
    assert "no user or machine" in pool.manager.refused("revoke", "desk")
    assert desk.run("leave") == "This machine has left the pool.\n"


@pytest.mark.slow
def test_leaving_needs_no_manager_and_keeps_the_right_to_submit(pool):
    desk = pool.workstation("desk")
    desk.run("join", pool.manager.run("invite", "--user", "owner"))
    assert desk.status().connected
    pool.manager.stop()
    said = desk.run("leave")
    assert "could not be told" in said and "still submit" in said
    desk.wait_for(joined=False)
    pool.manager.start()
    assert desk.json("q") == []
    assert not pool.manager.machines()
