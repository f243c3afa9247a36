"""Presence, logins and conditions, through Windows' own calls."""

import ctypes
import shutil
import subprocess
import sys
import threading
import time
import winreg
from contextlib import closing
from pathlib import Path

import pytest
import win32api
import win32con
import win32gui
import win32process

from idlepool.accounts import this_account
from idlepool.workstation.conditions.reading import Needs
from idlepool.workstation.findings import Verdict
from idlepool.workstation.presence import Watching
from idlepool.workstation.slots.policy_file import load_policy
from idlepool.workstation.windows import conditions, logins, media, power, presence
from idlepool.workstation.windows.farewell_window import TITLE
from idlepool.workstation.windows.programs import Programs
from idlepool.workstation.windows.signs import LoginSigns
from rigs.waiting import wait_until


@pytest.fixture
def watched():
    sensor, seen = conditions.system_conditions(), []
    with closing(sensor):
        sensor.start(seen.append)
        wait_until(lambda: seen and own_windows(), "the first conditions, and the hidden window")
        yield sensor, seen
    wait_until(lambda: not own_windows(), "the hidden window to go")


@pytest.fixture
def player(tmp_path):
    """Starts a program named "Film Player", as our child or with no parent."""
    program = shutil.copy(Path(win32api.GetSystemDirectory(), "cmd.exe"), tmp_path / "Film Player.exe")
    orphan = "import subprocess, sys; subprocess.Popen(sys.argv[1], stdin=sys.stdin, stdout=sys.stdout)"
    started = []

    def start(*, as_child):
        command = [program] if as_child else [sys.executable, "-c", orphan, program]
        started.append(process := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        process.stdout.read(1)
        if not as_child:
            process.wait()
        return program

    yield start
    for process in started:
        process.communicate(b"exit\r\n")


def own_windows():
    found = []
    win32gui.EnumWindows(lambda window, _: found.append(window) or True, None)
    ours = [each for each in found if win32process.GetWindowThreadProcessId(each)[1] == win32api.GetCurrentProcessId()]
    return [window for window in ours if win32gui.GetWindowText(window) == TITLE]


def tell(message, first=0, second=0):
    (window,) = own_windows()
    return win32gui.SendMessage(window, message, first, second)


@pytest.mark.parametrize("tripwire", [True, False])
def test_input_is_reported_while_jobs_run(tripwire):
    readings = []
    with closing(presence.system_presence()) as sensors:
        sensors.configure(Watching(jobs_running=True, tripwire=tripwire))
        sensors.start(readings.append, lambda: 0.0)
        wait_until(lambda: readings and readings[-1].console_idle > 0.5, "the screen to idle")
        readings.clear()
        win32api.mouse_event(win32con.MOUSEEVENTF_MOVE, 1, 1)
        wait_until(lambda: any(each.console_idle < 0.2 and not each.fault for each in readings), "the input")


def test_a_service_has_readings_with_no_screen():
    readings = []
    with closing(presence.screenless_presence()) as sensors:
        sensors.start(readings.append, lambda: 0.0)
        assert not wait_until(lambda: readings, "a reading")[0].fault


def test_a_named_program_counts_unless_the_agent_started_it(player):
    programs = Programs()
    player(as_child=True)
    assert programs.running(("film player",)) == ""
    player(as_child=False)
    wait_until(lambda: programs.running(("film", "film player")) == "film player", "the owner's program")


def test_a_call_counts_only_while_its_program_runs(player, monkeypatch):
    monkeypatch.setattr(media, "CONSENT_STORE", store := rf"Software\idlepool-test-{time.time_ns()}")
    monkeypatch.setattr(media, "is_showing", lambda: False)

    def in_a_call():
        (signs := LoginSigns()).look(())
        return signs.signs().kept_awake

    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, rf"{store}\microphone\NonPackaged\C:#Film Player.exe") as key:
        try:
            now = time.time_ns() // 100 + 116444736 * 10**9
            winreg.SetValueEx(key, "LastUsedTimeStart", 0, winreg.REG_QWORD, now)
            winreg.SetValueEx(key, "LastUsedTimeStop", 0, winreg.REG_QWORD, 0)
            assert not in_a_call()
            player(as_child=False)
            wait_until(in_a_call, "the call")
            winreg.SetValueEx(key, "LastUsedTimeStop", 0, winreg.REG_QWORD, now + 1)
            assert not in_a_call()
        finally:
            win32api.RegDeleteTree(win32con.HKEY_CURRENT_USER, store)


def test_sleep_and_waking_are_reported(watched):
    _, seen = watched
    assert seen[0].available_memory_mib > 0
    tell(win32con.WM_POWERBROADCAST, win32con.PBT_APMSUSPEND)
    assert seen[-1].going_down == "sleep"
    tell(win32con.WM_POWERBROADCAST, win32con.PBT_APMRESUMEAUTOMATIC)
    assert seen[-1].going_down == ""


def test_sign_out_waits_for_the_jobs_and_may_be_called_off(watched):
    sensor, seen = watched
    sensor.configure(Needs(has_jobs=True))
    evicted = threading.Event()

    def evict():
        wait_until(lambda: seen[-1].going_down == "shutdown", "the notice", interval=0.3)
        evicted.set()
        sensor.configure(Needs())

    threading.Thread(target=evict).start()
    assert tell(win32con.WM_QUERYENDSESSION)
    assert evicted.is_set()
    tell(win32con.WM_ENDSESSION, False)
    assert seen[-1].going_down == ""


def test_a_service_passes_on_its_controls(watched):
    conditions.announce("shutdown")
    assert watched[1][-1].going_down == "shutdown"


def test_keep_awake_is_taken_and_given_up_by_one_thread_and_spares_the_display(watched, monkeypatch):
    calls, real = [], ctypes.windll.kernel32.SetThreadExecutionState

    def noted(flags):
        calls.append((threading.get_ident(), flags.value))
        return real(flags)

    monkeypatch.setattr(ctypes.windll.kernel32, "SetThreadExecutionState", noted)
    for count, awake in enumerate((True, False), start=1):
        watched[0].configure(Needs(stay_awake=awake))
        wait_until(lambda count=count: len(calls) == count, "the request")
    assert calls == [(calls[0][0], 0x80000001), (calls[0][0], 0x80000000)]


def test_doctor_finds_input_and_memory():
    settings = load_policy(None).settings
    verdicts = {each.topic: each.verdict for each in (*presence.examine(), *conditions.examine(settings, 1))}
    assert verdicts["Keyboard and mouse"] is Verdict.HOLDS
    assert verdicts["Memory"] is not Verdict.FAILS


@pytest.mark.real_windows
def test_this_login_is_listed():
    assert [login.account for login in logins.list_logins() if login.id == logins.this_login()] == [this_account()]


@pytest.mark.real_windows
def test_a_program_that_keeps_the_display_on_is_seen():
    win32api.SetThreadExecutionState(win32con.ES_CONTINUOUS | win32con.ES_DISPLAY_REQUIRED)
    try:
        wait_until(media.is_showing, "the request to show")
    finally:
        power.hold_awake(False)


@pytest.mark.real_windows
def test_the_sleep_timer_is_read():
    assert power.sleep_timer_seconds() is not None
