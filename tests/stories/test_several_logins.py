"""One machine, several people: real agents, trays, screens and (under root) accounts. Only logind is played."""

import signal

import pytest

from rigs.desktop import Desktop
from rigs.logind import NO_SEAT
from rigs.pool import Marker, desk_policy
from rigs.shared_machine import SharedMachine, can_be_others
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("dbus")
with_real_accounts = pytest.mark.skipif(not can_be_others(), reason="takes root, and a system Python of our version")

ASK = """
from idlepool.home import Home
from idlepool.workstation.control import client, messages
client.ControlClient(Home.system().control_socket).ask(messages.{}())
"""


@pytest.fixture
def machine(pool):
    with SharedMachine(pool) as machine:
        yield machine


def wait_for_problem(agent, words):
    wait_until(lambda: words in agent.problem("sensor"), lambda: f"{words!r} in {agent.status()}")


@pytest.mark.needs("Xvfb", "xdotool")
@pytest.mark.slow
def test_a_system_agent_works_with_nobody_there_and_yields_to_every_login(pool, machine, tmp_path):
    service, marker = machine.install(StartIdleTime=1, ContinueIdleTime=1), Marker()
    pool.researcher().submit_script(f"exec sh -c 'while :; do sleep 1; done' {marker}", "request_memory = 20MB")
    wait_until(marker.processes, lambda: f"the job to start: {service.status()}")

    local, remote = machine.person("local"), machine.person("remote")
    with Desktop(tmp_path / "desk") as desk, Desktop(tmp_path / "afar") as afar:
        local_login = machine.log_in(local, LockedHint=True)
        remote_login = machine.log_in(remote, Seat=NO_SEAT, Remote=True)
        wait_until(marker.are_all_frozen, "the job to freeze")
        for person, screen in ((local, desk), (remote, afar)):
            wait_for_problem(service, f"{person.name} counts as in use, since nothing watches its screen")
            person.env |= screen.env  # No session bus, and so no icon.
            person.spawn("tray")
        service.wait_for(activity="Busy")

        afar.move_mouse()
        service.wait_for(activity="Suspended")
        assert not service.problem("sensor")
        service.wait_for(activity="Busy")

        machine.logind.change(local_login, LockedHint=False)
        local.process.send_signal(signal.SIGSTOP)
        wait_for_problem(service, "is silent")
        wait_until(marker.are_all_frozen, "the job to freeze")
        local.process.send_signal(signal.SIGCONT)

        if machine.real_accounts:
            machine.logind.log_out(remote_login)
            assert remote.process.wait(20) == 0
        service.wait_for(activity="Busy")


@with_real_accounts
@pytest.mark.slow
def test_any_login_may_pause_until_it_logs_out_and_no_more(machine):
    service = machine.install()
    first, second, absent = map(machine.person, ("first", "second", "absent"))
    first_login = machine.log_in(first, Type="tty")
    machine.log_in(second, Type="tty")

    assert "Paused until you resume" in first.run("pause")
    seen = second.json("here")
    assert (seen["reason"], seen["paused"], seen["may_administer"]) == ("Paused by first.", False, False)
    assert "paused by first" in second.refused("resume")
    assert "logged in" in absent.refused("pause")
    for request in ("Quit", "PoolChanged"):
        assert "only this machine's administrators" in second.python(ASK.format(request)).stderr
    assert second.execute("touch", service.home.policy_file).returncode
    assert second.execute("cat", service.home.credentials_file).returncode

    second.run("pause", "1h")
    service.stop()
    assert "no agent is running" in second.refused("resume")
    machine.start(service, "--system")
    assert service.status().reason == "Paused by first and second."
    machine.logind.log_out(first_login)
    wait_until(lambda: service.status().paused_until, "only the pause of an hour to be left")
    assert "Resumed" in service.run("resume")
    assert not service.status().paused


@pytest.mark.slow
def test_the_second_agent_on_a_machine_stands_by_until_the_first_ends(pool, machine):
    def offering():
        return {name for name, ad in pool.manager.machines().items() if ad["Available"]}

    first, second = machine.person("first"), machine.person("second")
    for person in (first, second):
        person.run("policy", "use", "dedicated")
        person.set_policy(desk_policy(START=True, SUSPEND=False, VACATE=False))
        machine.enrol(person)
        machine.start(person)
        wait_until(lambda: offering() == {"first"}, lambda: f"only the first to offer: {pool.manager.machines()}")
    wait_until(lambda: "nother" in second.status().reason, lambda: f"a reason in {second.status()}")
    assert offering() == {"first"}

    pool.workstation("apart", env=machine.env)
    wait_until(lambda: offering() == {"first", "apart"}, "a home set by IDLEPOOL_HOME to offer too")
    first.kill()
    wait_until(lambda: offering() == {"second", "apart"}, "the second to take over")
