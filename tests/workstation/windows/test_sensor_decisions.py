"""What the Windows sensors make of their numbers."""

import pytest

from idlepool.workstation.logins.login import Login
from idlepool.workstation.windows.gamepads import Pad
from idlepool.workstation.windows.input_counter import InputCounter
from idlepool.workstation.windows.session_states import Session, State, logins_among
from idlepool.workstation.windows.thermal_zones import ZoneJudge

WRAP = 1 << 32


@pytest.mark.parametrize(
    ("stamp", "ticks", "idle"),
    [(1000, 61_000, 60), (WRAP - 1000, 2000, 3), (-1000, WRAP + 2000, 3), (5016, 5000, 0), (0, 3 << 30, 3221225.472)],
    ids=["plain", "across the wrap", "signed", "ahead of the clock", "five weeks"],
)
def test_the_first_look_gives_the_age_of_the_stamp(stamp, ticks, idle):
    counter = InputCounter()
    assert not counter.saw_input(stamp, ticks, now=100)
    assert 100 - counter.input_at == pytest.approx(idle)


def test_a_stamp_that_steps_back_is_fresh_input():
    counter = InputCounter()
    counter.saw_input(500_000, 900_000, now=100)
    assert counter.saw_input(7, 901_000, now=101)
    assert counter.input_at == 100


def test_fifty_idle_days_do_not_look_like_input():
    counter = InputCounter()
    counter.saw_input(1000, 1000, now=0)
    assert not counter.saw_input(1000, 1000 + WRAP, now=WRAP / 1000)
    assert counter.input_at == 0


def test_a_remote_desktop_is_a_login_in_use_while_the_screen_shows_the_prompt():
    sessions = [
        Session(0, State.DISCONNECTED),
        Session(1, State.ACTIVE, "remote", began=7),
        Session(2, State.CONNECTED),
        Session(3, State.DISCONNECTED, "away"),
        Session(4, State.ACTIVE, "locked", locked=True),
        Session(65536, 6),
    ]
    assert logins_among(sessions, lambda session: f"S-{session.id}") == (
        Login("1", "S-1", "remote", began=7),
        Login("2", "", "", greeter=True),
        Login("3", "S-3", "away", gets_input=False, locked=True),
        Login("4", "S-4", "locked", locked=True),
    )


@pytest.mark.parametrize(
    ("pad", "used"),
    [(Pad(left_x=3000, right_trigger=20), False), (Pad(buttons=1), True), (Pad(right_y=-9000), True)],
)
def test_a_drifting_stick_is_not_play(pad, used):
    assert pad.moved_from(Pad()) is used


def test_a_thermal_zone_is_believed_only_once_it_has_moved():
    judge = ZoneJudge()
    readings = [judge.celsius({"fixed": 373, "cpu": kelvin, "broken": 0}) for kelvin in (323, 323, 333, 333, 363)]
    assert readings == [None, None, 60, 60, 60]
    assert judge.celsius({}) is None
