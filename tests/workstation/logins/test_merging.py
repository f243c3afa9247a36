from dataclasses import replace

import pytest

from idlepool.workstation.logins.login import Login, Roll, Source
from idlepool.workstation.logins.merging import SOMEONE_IS_HERE, Attendance, Witness
from idlepool.workstation.presence.reading import Reading, Watching

DESK = Login("1", 1001, "desk")
AFAR = Login("2", 1002, "afar")
SHELL = Login("3", 1003, "shell", graphical=False)
GREETER = Login("c1", 120, "gdm", greeter=True)


def idle(seconds, **more):
    return Reading(seconds, seconds, 0.0, 0.0, **more)


def attendance(*logins, own=None, source=Source.LOGIND):
    made = Attendance(own)
    made.sensed(replace(idle(5000), owner_cores=0.5))
    made.listed(Roll(source, logins), 0)
    return made


def report(to, login, reading, at=0):
    to.reporters.append(witness := Witness(login.account, login.id))
    to.heard(witness, reading, at)
    return witness


def test_idle_time_is_the_least_of_all_logins_and_load_is_the_agents_own():
    both = attendance(DESK, AFAR, SHELL)
    report(both, DESK, idle(900, locked=True))
    report(both, AFAR, replace(idle(3), owner_cores=7))
    assert both.reading(1) == Reading(3, 3, 0.5, 0.0, logins=3)


@pytest.mark.parametrize("own", [None, Witness(DESK.account, DESK.id)])
@pytest.mark.parametrize("locked", [False, True])
def test_a_screen_that_nothing_watches_counts_as_in_use(own, locked):
    unwatched = attendance(AFAR._replace(locked=locked), own=own).reading(0)
    assert (unwatched.console_idle, unwatched.keyboard_idle) == (0, 0)
    assert "afar" in unwatched.fault


def test_a_login_that_was_switched_away_from_needs_no_working_sensor():
    behind = attendance(DESK._replace(gets_input=False), GREETER)
    assert behind.reading(0) == Reading(5000, 5000, 0.5, 0.0, locked=True, logins=1)
    report(behind, DESK, idle(0, fault="The screen does not answer."))
    assert behind.reading(60).console_idle == 5000


def test_a_failing_or_silent_reporter_counts_as_present():
    one = attendance(DESK)
    witness = report(one, DESK, idle(0, fault="The screen does not answer."))
    assert one.reading(0).fault == "The login of desk counts as in use. The screen does not answer."
    one.heard(witness, idle(900), 10)
    assert not one.reading(12).fault
    assert "silent" in one.reading(13).fault


def test_patience_follows_the_pace_that_was_asked_for():
    one = attendance(DESK)
    report(one, DESK, idle(900))
    one.asked_for(Watching(report_seconds=10), 1)
    assert not one.reading(11).fault
    one.asked_for(Watching(jobs_running=True, report_seconds=10), 11)
    assert not one.reading(13).fault
    assert "silent" in one.reading(14).fault
    one.asked_for(Watching(report_seconds=10), 14)
    assert "silent" in one.reading(14).fault


def test_with_nobody_logged_in_the_wait_runs_from_the_logout():
    left = attendance(DESK)
    left.listed(Roll(Source.LOGIND, (GREETER,)), 100)
    assert left.reading(1000) == Reading(900, 900, 0.5, 0.0, locked=True, logins=0)


def test_a_script_that_logs_in_does_not_restart_the_wait():
    visited = attendance()
    visited.listed(Roll(Source.LOGIND, (SHELL,)), 100)
    assert visited.reading(101).console_idle == 5000


def test_input_is_remembered_when_its_reporter_goes():
    unlisted = attendance(source=Source.UTMP)
    unlisted.left(report(unlisted, DESK, idle(2)), 0)
    assert unlisted.reading(10).console_idle == 12


@pytest.mark.parametrize(
    ("others", "locked"),
    [((), True), ((GREETER,), True), ((SHELL,), False), ((AFAR._replace(gets_input=False),), True)],
)
def test_locked_means_that_no_login_in_reach_is_open(others, locked):
    some = attendance(DESK, *others)
    report(some, DESK, idle(60, locked=True))
    assert some.reading(0).locked is locked


def test_a_machine_with_no_screen_is_not_locked():
    assert not attendance().reading(0).locked


def test_one_reporter_vouches_for_one_login_of_its_own_account():
    again = DESK._replace(id="9")
    twice = attendance(DESK, again)
    report(twice, DESK, idle(900))
    report(twice, AFAR._replace(id="9"), idle(900))
    assert "nothing watches" in twice.reading(0).fault
    report(twice, DESK._replace(id=""), idle(900))
    assert not twice.reading(0).fault


def test_a_reporter_that_might_be_in_the_login_behind_does_not_vouch_for_the_one_in_front():
    twice = attendance(DESK, DESK._replace(id="9", gets_input=False))
    report(twice, DESK._replace(id="stale"), idle(900))
    assert "nothing watches" in twice.reading(0).fault


def test_a_reporters_sign_is_not_passed_on_but_a_personal_agents_own_is():
    system = attendance(DESK)
    report(system, DESK, idle(0, sign="A video or a call is on."))
    assert system.reading(0).sign == SOMEONE_IS_HERE
    personal = attendance(DESK, own=Witness(DESK.account, ""))
    personal.sensed(idle(0, sign="A video or a call is on."))
    assert personal.reading(0).sign == "A video or a call is on."


def test_with_no_list_of_logins_only_a_personal_agent_can_tell():
    assert "neither logind nor utmp" in attendance(source=Source.NONE).reading(0).fault
    personal = attendance(own=Witness(1001, ""), source=Source.NONE)
    personal.sensed(idle(70, locked=True))
    assert personal.reading(0) == idle(70, locked=True, logins=1)
