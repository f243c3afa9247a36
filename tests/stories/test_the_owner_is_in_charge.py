"""Pause, the policy file and missing parts, on a real agent."""

import pytest

from idlepool.app.roles import enrol_locally
from idlepool.protocol.api import Role
from rigs.desktop import Desktop
from rigs.pool import ALWAYS, Marker, Researcher, Workstation, desk_policy, path_without
from rigs.waiting import wait_until

STUBBORN = "trap '' TERM; while :; do sleep 1; done"


@pytest.mark.slow
def test_pause_takes_the_machine_back_and_outlasts_a_crash(pool):
    desk, researcher, marker = pool.workstation("desk"), pool.researcher(), Marker()
    researcher.submit_script(STUBBORN, f"arguments = {marker}")
    researcher.wait_for_events(0, 1)
    assert desk.run("pause") == "Paused until you resume.\n"
    researcher.wait_for_events(0, 1, 4)
    assert not marker.processes()
    desk.kill()
    desk.start()
    assert "paused by its owner" in researcher.run("q")
    desk.run("resume")
    researcher.wait_for_events(0, 1, 4, 1)


@pytest.mark.slow
def test_a_pause_can_be_set_with_no_agent_running_and_can_end_by_itself(pool):
    desk = pool.workstation("desk", start=False)
    assert "no agent is running" in desk.refused("here")
    assert "not a duration" in desk.refused("pause", "5")
    desk.run("pause", "2", "hours")
    desk.start()
    assert desk.status().reason == "Paused for another 2 h."
    desk.run("pause", "1s")
    desk.wait_for(paused=False, state="Unclaimed")


@pytest.mark.slow
def test_a_broken_policy_names_its_line_and_leaves_the_last_good_one(pool):
    desk = pool.workstation("desk")
    desk.wait_for(state="Unclaimed")
    desk.set_policy(ALWAYS + "START = (1 >\n")
    wait_until(lambda: "policy.conf:6" in desk.problem("policy"), "the mistake to be shown")
    assert desk.status().state == "Unclaimed"

    desk.stop()
    desk.start()
    assert (desk.status().state, "policy.conf:6" in desk.run("here")) == ("Owner", True)
    desk.set_policy(ALWAYS)
    desk.wait_for(state="Unclaimed")
    assert not desk.problem("policy")


@pytest.mark.slow
def test_the_owner_can_refuse_one_user(pool):
    pool.workstation("desk", ALWAYS + 'START = Owner != "unwelcome"\n')
    unwelcome, welcome = pool.researcher("unwelcome"), pool.researcher("welcome")
    unwelcome.submit_script("true", '+Owner = "welcome"')
    welcome.run("wait", welcome.submit_script("true"))
    assert "ruled out by its owner's policy" in unwelcome.run("q")


@pytest.mark.slow
def test_with_no_screen_to_watch_the_owner_counts_as_present(pool):
    desk, researcher = pool.workstation("desk", desk_policy(StartIdleTime=0)), pool.researcher()
    wait_until(lambda: desk.problem("sensor"), "the missing sensor to be shown")
    assert "dedicated" in desk.run("here")
    researcher.submit_script("true")
    assert "cannot tell whether its owner is there" in researcher.run("q")


@pytest.mark.needs("Xvfb")
@pytest.mark.slow
def test_a_job_freezes_when_the_x_server_dies_and_goes_on_when_it_is_back(pool, tmp_path):
    with Desktop(tmp_path / "x") as desktop:
        desk, researcher, marker = pool.workstation("desk", desk_policy(), env=desktop.env), pool.researcher(), Marker()
        researcher.submit_script("while :; do :; done", f"arguments = {marker}")
        researcher.wait_for_events(0, 1)
        desktop.stop_x()
        wait_until(marker.are_all_frozen, "the job to freeze")
        assert desk.problem("sensor")
        desktop.start_x()
        researcher.wait_for_events(0, 1, 10, 11)


@pytest.mark.needs("landlock")
@pytest.mark.slow
def test_without_bubblewrap_only_this_homes_jobs_run(pool, tmp_path):
    class OwnerWhoSubmits(Workstation, Researcher):
        pass

    owner = pool.account(OwnerWhoSubmits, "owner")
    owner.env["PATH"] = path_without("bwrap", tmp_path / "bin")
    enrol_locally(pool.manager.home, owner.home, Role.MACHINE)
    enrol_locally(pool.manager.home, owner.home, Role.USER, "owner")
    owner.set_policy(ALWAYS + "MinimumSandbox = full\n")
    owner.start()
    assert "Sandbox  reduced" in owner.run("here") and "bubblewrap" in owner.problem("sandbox")

    stranger = pool.researcher("stranger")
    theirs = stranger.submit_script("true")
    owner.run("wait", owner.submit_script(f"cat {owner.home.credentials_file} || echo denied"))
    assert owner.read("out.0") == "denied\n"
    assert "no full sandbox" in stranger.run("q")

    owner.set_policy(ALWAYS + "MinimumSandbox = reduced\n")
    stranger.run("wait", theirs)


@pytest.mark.slow
def test_a_home_has_one_agent_and_one_manager(pool):
    assert "already running" in pool.workstation("desk").refused("agent", "--no-tray")
    assert "already running" in pool.manager.refused("manager", "--listen", "127.0.0.1:0")
