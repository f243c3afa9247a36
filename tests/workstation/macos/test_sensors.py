"""The decisions above Apple's libraries, with those libraries' answers made up."""

import os
import queue
import shutil
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import pytest

from idlepool.workstation.conditions.battery import Charge
from idlepool.workstation.conditions.reading import Needs
from idlepool.workstation.findings import Verdict
from idlepool.workstation.macos import conditions, meanings, presence
from idlepool.workstation.macos.conditions_examination import judge_timer
from idlepool.workstation.macos.native import desktop, gauges, power
from idlepool.workstation.macos.signs import RunningPrograms, names_in, terminal_access_times
from idlepool.workstation.presence.reading import Watching
from rigs.waiting import wait_until

FILM = {"AssertType": "NoDisplaySleepAssertion", "AssertLevel": 255}
OWNER = {"kCGSSessionUserIDKey": 501, "kCGSSessionOnConsoleKey": False, "kCGSessionLoginDoneKey": True}
PMSET = """Battery Power:
 sleep                1
AC Power:
 disksleep            99
 sleep                {}
 displaysleep         10
"""


@pytest.mark.parametrize(
    ("held", "present"),
    [
        ({7: [FILM]}, True),
        ({7: [{"AssertType": "PreventUserIdleDisplaySleep"}]}, True),
        ({1: [FILM]}, False),
        ({7: [FILM | {"AssertLevel": 0}, {"AssertType": "PreventUserIdleSystemSleep"}]}, False),
    ],
)
def test_only_another_programs_hold_on_the_display_is_presence(held, present):
    assert meanings.keeps_display_awake(held, own_pid=1) is present


def test_a_login_switched_away_from_gets_input_only_by_screen_sharing():
    assert [meanings.login_of(OWNER, screen_is_shared=each).gets_input for each in (False, True)] == [False, True]


def test_a_session_that_says_nothing_is_a_person_at_an_unlocked_screen():
    login = meanings.login_of({}, screen_is_shared=False)
    assert (login.gets_input, login.locked, login.greeter) == (True, False, False)
    window = {"kCGSSessionUserIDKey": 0, "kCGSessionLoginDoneKey": False}
    assert meanings.login_of(window, screen_is_shared=False).greeter
    assert [meanings.is_locked([OWNER | {"CGSSessionScreenIsLocked": True}], uid) for uid in (501, 502)] == [
        True,
        False,
    ]


def test_only_an_internal_battery_counts():
    battery = {"Type": "InternalBattery", "Current Capacity": 30, "Max Capacity": 60, "Power Source State": "AC Power"}
    assert meanings.charge_of([battery]) == Charge(50, plugged_in=True)
    assert meanings.charge_of([battery | {"Type": "UPS"}]) is None


def test_the_sleep_timer_is_that_on_mains_and_waits_for_the_display():
    assert [meanings.sleep_timer_seconds(PMSET.format(each)) for each in (0, 1, 30, "?")] == [0, 600, 1800, None]
    assert [judge_timer(600, True, wait).verdict for wait in (300, 900)] == [Verdict.HOLDS, Verdict.FAILS]


def test_an_application_goes_by_its_bundles_name_but_its_helpers_do_not():
    assert "finalcutpro" in names_in("/Applications/Final Cut Pro.app/Contents/MacOS/FCP", [])
    assert names_in("/Applications/Zoom.app/Contents/Library/Updater.app/Contents/MacOS/Updater", []) == {"updater"}


def test_a_named_program_is_seen_while_it_runs(tmp_path):
    programs, name = RunningPrograms(), f"Game {os.getpid()}"
    assert programs.first_of((name,)) == ""
    with subprocess.Popen([f"game-{os.getpid()}"], executable=shutil.which("cat"), stdin=subprocess.PIPE):
        wait_until(lambda: programs.first_of((name,)) == name, "the program")
    assert programs.first_of((name,)) == ""


@pytest.mark.parametrize("source", ["hardware", "session", "terminal"])
def test_input_to_either_counter_or_a_terminal_is_seen(monkeypatch, tmp_path, source):
    touched, readings = dict.fromkeys(("hardware", "session"), time.monotonic() - 1000), []
    (terminal := tmp_path / "ttys001").touch()
    os.utime(terminal, (0, 0))
    for counter in touched:
        monkeypatch.setattr(desktop, f"{counter}_idle_seconds", lambda key=counter: time.monotonic() - touched[key])
    monkeypatch.setattr(desktop, "own_session", dict)
    monkeypatch.setattr(power, "assertions", dict)
    monkeypatch.setattr(presence, "terminal_access_times", lambda: terminal_access_times(str(tmp_path)))
    with closing(presence.system_presence()) as sensors:
        sensors.configure(Watching(jobs_running=True))
        sensors.start(readings.append, lambda: 0.0)
        wait_until(lambda: len(readings) > 1, "readings")
        assert all(each.keyboard_idle >= 1000 for each in readings)
        touched[source] = time.monotonic()
        if source == "terminal":
            terminal.touch()
        wait_until(lambda: readings[-1].keyboard_idle < 100, "the input")
        assert (readings[-1].console_idle >= 1000, readings[-1].fault) == (source == "terminal", "")


def test_a_counter_that_cannot_be_read_means_that_the_owner_is_there(monkeypatch):
    monkeypatch.setattr(desktop, "own_session", lambda: None)
    readings = []
    with closing(presence.system_presence()) as sensors:
        sensors.start(readings.append, lambda: 0.0)
        reading = wait_until(lambda: readings, "a reading")[0]
    assert "outside any desktop" in reading.fault and reading.keyboard_idle == 0


def test_sleep_waits_for_jobs_and_the_mac_is_kept_awake_only_on_request(monkeypatch):
    announce, held, reports = queue.SimpleQueue(), [], []

    @contextmanager
    def announcements(*callbacks):
        announce.put(callbacks)
        yield time.sleep

    @contextmanager
    def prevented():
        held.append(True)
        yield
        held.pop()

    def unreadable():
        raise OSError("powerd is down")

    monkeypatch.setattr(power, "sleep_announcements", announcements)
    monkeypatch.setattr(power, "idle_sleep_prevented", prevented)
    monkeypatch.setattr(power, "sources", unreadable)
    monkeypatch.setattr(gauges, "memory_pressure", lambda: 2)
    with closing(conditions.system_conditions()) as sensor:
        sensor.configure(Needs(has_jobs=True, stay_awake=True))
        sensor.start(reports.append)
        wait_until(lambda: held, "the assertion")
        assert reports[0].memory_stalls and not reports[0].battery.plugged_in
        will_sleep, is_awake = announce.get(timeout=10)
        (falling_asleep := threading.Thread(target=will_sleep)).start()
        wait_until(lambda: reports[-1].going_down == "sleep", "the warning")
        assert falling_asleep.is_alive()
        sensor.configure(Needs())
        falling_asleep.join()
        wait_until(lambda: not held, "the release")
        is_awake()
        assert reports[-1].going_down == ""
