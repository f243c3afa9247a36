"""A lab image is copied to many machines, before or after it has joined."""

import shutil
import signal
import time

import pytest

from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.invite import Invite
from idlepool.workstation.waiting_invite import has_invite, leave_invite
from rigs.pool import ALWAYS, Workstation
from rigs.waiting import wait_until

WAITS_FOR_GO = "while [ ! -e go ]; do sleep 0.1; done; echo done"


def image_with_invite(pool, *options):
    image = pool.account(Workstation, "image")
    leave_invite(image.home, Invite.parse(pool.manager.run("invite", "--machine", *options)))
    image.set_policy(ALWAYS)
    return image


def clone(pool, image, name):
    copy = pool.account(Workstation, name)
    shutil.copytree(image.home.state, copy.home.state, ignore=shutil.ignore_patterns("agent", "scratch"))
    return copy


def test_each_clone_enrols_itself_once_the_manager_can_be_reached(pool):
    image = image_with_invite(pool, "--uses", "5")
    clones = [clone(pool, image, name) for name in ("one", "two")]
    pool.manager.stop()
    for each in clones:
        each.start(connected=False)
    wait_until(lambda: "keeps trying" in clones[1].problem("manager"), clones[1].log)

    pool.manager.start()

    for each in clones:
        each.wait_for(connected=True)
        assert not has_invite(each.home)
    assert len({load_credentials(each.home).home_key for each in clones}) == 2
    wait_until(lambda: set(pool.manager.machines()) == {"one", "two"}, pool.manager.log)


def test_the_owner_is_told_that_the_invite_expired_and_a_new_one_mends_it(pool):
    late = image_with_invite(pool, "--expires", "1s")
    expiry = time.time() + 1
    wait_until(lambda: time.time() > expiry, "the invite to expire")
    late.start(connected=False)
    wait_until(lambda: "expired" in late.problem("manager"), late.log)

    late.run("join", pool.manager.run("invite", "--machine").strip())

    late.wait_for(connected=True)
    assert not has_invite(late.home)


@pytest.mark.slow
def test_a_token_on_two_machines_is_reported_and_costs_no_job(pool):
    first, researcher = pool.workstation("first"), pool.researcher()
    researcher.submit_script(WAITS_FOR_GO)
    researcher.wait_for_events(0, 1)
    second = clone(pool, first, "second")

    second.start(connected=False)

    wait_until(lambda: "in use by another, first" in second.problem("manager"), second.log)
    wait_until(lambda: "uses this one's token" in first.problem("manager"), first.log)
    assert "token is also in use at 127.0.0.1" in pool.manager.machines()["first"]["Reason"]
    assert pool.manager.log().count("also in use") == 1

    # Not even when the manager restarts, and only the second is there to call.
    first.process.send_signal(signal.SIGSTOP)
    pool.manager.stop()
    wait_until(lambda: "Cannot reach" in second.problem("manager"), second.log)
    pool.manager.start()
    wait_until(lambda: "in use by another" in second.problem("manager"), second.log)
    first.process.send_signal(signal.SIGCONT)

    second.run("join", pool.manager.run("invite", "--machine").strip())
    wait_until(lambda: set(pool.manager.machines()) == {"first", "second"}, pool.manager.log)
    assert load_credentials(first.home).home_key != load_credentials(second.home).home_key
    first.tell_job()
    researcher.wait_for_events(0, 1, 5)


def test_a_clone_that_holds_an_invite_mends_itself(pool):
    first = pool.workstation("first")
    leave_invite(first.home, Invite.parse(pool.manager.run("invite", "--machine", "--uses", "5")))
    second = clone(pool, first, "second")

    second.start()

    wait_until(lambda: set(pool.manager.machines()) == {"first", "second"}, pool.manager.log)
    assert not has_invite(second.home)


@pytest.mark.slow
def test_a_machine_whose_old_connection_hangs_is_no_twin(pool):
    before = pool.workstation("before")
    after = clone(pool, before, "after")
    before.process.send_signal(signal.SIGSTOP)  # To the manager, this is a pulled plug.

    after.start()

    assert "also in use" not in pool.manager.log()
    assert "in use" not in after.log()
