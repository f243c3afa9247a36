"""Each call into Apple's libraries, against what Apple's own tools say."""

import os
import plistlib
import subprocess
import time

import psutil
import pytest

from idlepool.workstation.findings import Verdict
from idlepool.workstation.macos import conditions, logins, meanings, presence
from idlepool.workstation.macos.native import desktop, gauges, kernel, power
from idlepool.workstation.slots.settings import Settings
from rigs.waiting import wait_until


def output_of(*command):
    return subprocess.check_output(command, text=True)


def test_the_idle_time_is_that_of_ioreg():
    [registered, *_] = plistlib.loads(subprocess.check_output(["ioreg", "-a", "-r", "-d1", "-c", "IOHIDSystem"]))
    assert desktop.hardware_idle_seconds() == pytest.approx(registered["HIDIdleTime"] / 1e9, abs=5)
    assert desktop.session_idle_seconds() >= 0


def test_this_desktop_is_among_the_logins():
    [own] = [each for each in logins.list_logins() if each.id == logins.this_login()]
    assert (own.account, own.graphical, own.greeter) == (os.getuid(), True, False)


def test_a_hold_on_the_display_is_seen():
    with subprocess.Popen(["caffeinate", "-d", "-t", "60"]) as film:
        try:
            held = wait_until(lambda: power.assertions().get(film.pid), "the assertion")
        finally:
            film.kill()
    assert meanings.keeps_display_awake({film.pid: held}, os.getpid())


def test_keeping_awake_holds_off_idle_sleep_alone():
    def held():
        return [each["AssertType"] for each in power.assertions().get(os.getpid(), [])]

    with power.idle_sleep_prevented():
        assert wait_until(held, "the assertion") == ["PreventUserIdleSystemSleep"]
    wait_until(lambda: not held(), "its release")


def test_a_process_is_metered_in_seconds_and_kibibytes():
    while time.process_time() < 0.5:
        pass
    meter = kernel.meter(os.getpid())
    assert meter.user + meter.system == pytest.approx(time.process_time(), rel=0.1)
    assert 0.2 < (meter.memory_kib << 10) / psutil.Process().memory_info().rss < 5


def test_the_gauges_agree_with_apples_tools():
    assert gauges.memory_pressure() == int(output_of("sysctl", "-n", "kern.memorystatus_vm_pressure_level"))
    assert conditions.is_laptop() == ("InternalBattery" in output_of("pmset", "-g", "batt"))
    assert meanings.sleep_timer_seconds(output_of("pmset", "-g", "custom")) is not None


def test_doctor_can_read_every_sensor():
    findings = [*presence.examine(), *logins.examine(), *conditions.examine(Settings(keep_awake=True), 0)]
    assert {each.verdict for each in findings if each.topic != "Sleep timer"} == {Verdict.HOLDS}, findings
